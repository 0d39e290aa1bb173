/* For the libraries whose datatypes have numbers of their own, and that have no average. */
#ifndef SIMULATOR_NUMBERS_H
#define SIMULATOR_NUMBERS_H

#include "../core/core.h"

typedef struct {
    int own, core;
} TypeNumber;

static inline int core_type(const TypeNumber *table, size_t count, int number)
{
    for (size_t i = 0; i < count; i++) {
        if (table[i].own == number)
            return table[i].core;
    }
    return -1;
}

/* The library defines the table TYPES. */
#define TYPE(type) core_type(TYPES, sizeof TYPES / sizeof *TYPES, type)
#define OP(op) ((unsigned)(op) <= ncclMin ? (int)(op) : -1)

#endif
