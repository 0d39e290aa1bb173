/* The file expected-RANK, with a line for each call that the rank's trace should hold, in order:
 *
 *   op count dtype peer[ reduce=NAME][ send=BYTES,BYTES][ recv=BYTES,BYTES][ stream=HANDLE] */
#ifndef EXPECTED_H
#define EXPECTED_H

#include "../vendor.h"

enum { RANKS = 2, NO_PEER = -2, NO_REDUCTION = -1, UNKNOWN_TYPE = 40 };

/* The tracer knows none of Sunrise's numbers. */
#if VENDOR_sunrise
#define HAS_KNOWN_NUMBERS false
#define DESCRIBE_TYPE(number, name, bytes) {(DataType)TYPE_NUMBER(number), name, bytes},
#else
#define HAS_KNOWN_NUMBERS true
#define DESCRIBE_TYPE(number, name, bytes) {(DataType)(number), name, bytes},
#endif

static const struct {
    DataType number;
    const char *name;
    size_t bytes;
} TYPES[] = {DATATYPES(DESCRIBE_TYPE)};

enum { KNOWN_TYPES = sizeof TYPES / sizeof *TYPES };

static FILE *expected;

static inline void open_expected(int rank)
{
    CHECK(expected = fopen(rank ? "expected-1" : "expected-0", "w"));
}

static inline void write_type(DataType type)
{
    for (int i = 0; HAS_KNOWN_NUMBERS && i < KNOWN_TYPES; i++) {
        if (TYPES[i].number == type) {
            fputs(TYPES[i].name, expected);
            return;
        }
    }
    fprintf(expected, "type %d", (int)type);
}

static inline void write_start(const char *op, size_t count, DataType type, int peer, int reduction)
{
    static const char *const NAMES[] = {"sum", "product", "max", "min", "average"};
    fprintf(expected, "%s %zu ", op, count);
    write_type(type);
    fprintf(expected, " %d", peer);
    if (reduction != NO_REDUCTION && HAS_KNOWN_NUMBERS)
        fprintf(expected, " reduce=%s", NAMES[reduction]);
    else if (reduction != NO_REDUCTION)
        fprintf(expected, " reduce=op %d", (int)OP(reduction));
}

/* `counts` are of floats. */
static inline void write_splits(const char *side, const size_t counts[RANKS])
{
    fprintf(expected, " %s=%zu,%zu", side, counts[0] * sizeof(float), counts[1] * sizeof(float));
}

static inline void write_end(Stream stream)
{
    if (stream)
        fprintf(expected, " stream=%zu", (size_t)stream);
    fputc('\n', expected);
}

static inline void expect_without_data(const char *op, size_t count, int peer, Stream stream)
{
    fprintf(expected, "%s %zu none %d", op, count, peer);
    write_end(stream);
}

static inline void expect_bare(const char *op) { expect_without_data(op, 0, NO_PEER, NULL); }

static inline void expect_group_end(int members)
{
    expect_without_data("group_end", members, NO_PEER, NULL);
}

#endif
