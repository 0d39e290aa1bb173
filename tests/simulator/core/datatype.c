/* Element types and their arithmetic. Each is widened to 64 bits, reduced, and narrowed once. */
#include "internal.h"

#include <math.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are widened by memcpy");

typedef struct {
    size_t size;
    enum { UNSIGNED, SIGNED, FLOATING, OPAQUE } family;
    /* For floats narrower than C's. `largest` is the encoding of the largest finite value. */
    int fraction_bits, bias;
    unsigned largest;
} Format;

static const Format FORMATS[simNumTypes] = {
    [ncclInt8] = {.size = 1, .family = SIGNED},
    [ncclUint8] = {.size = 1, .family = UNSIGNED},
    [ncclInt32] = {.size = 4, .family = SIGNED},
    [ncclUint32] = {.size = 4, .family = UNSIGNED},
    [ncclInt64] = {.size = 8, .family = SIGNED},
    [ncclUint64] = {.size = 8, .family = UNSIGNED},
    [ncclFloat32] = {.size = 4, .family = FLOATING},
    [ncclFloat64] = {.size = 8, .family = FLOATING},
    [ncclFloat16] = {2, FLOATING, 10, 15, 0x7bff},
    [ncclBfloat16] = {2, FLOATING, 7, 127, 0x7f7f},
    [ncclFloat8e4m3] = {1, FLOATING, 3, 7, 0x7e},
    [ncclFloat8e5m2] = {1, FLOATING, 2, 15, 0x7b},
    [simInt16] = {.size = 2, .family = SIGNED},
    [simUint16] = {.size = 2, .family = UNSIGNED},
    [simInt128] = {.size = 16, .family = OPAQUE},
    [simHifloat8] = {.size = 1, .family = OPAQUE},
    [simFloat8e8m0] = {.size = 1, .family = OPAQUE},
};

typedef union {
    uint64_t bits;
    float f32;
    double f64;
} Element;

size_t sim_datatype_size(ncclDataType_t type)
{
    return (unsigned)type < simNumTypes ? FORMATS[type].size : 0;
}

bool datatype_can_be_reduced(ncclDataType_t type)
{
    return FORMATS[type].family != OPAQUE;
}

static uint64_t sign_bit(const Format *format)
{
    return UINT64_C(1) << (8 * format->size - 1);
}

static double narrow_magnitude(const Format *format, unsigned bits)
{
    unsigned one = 1u << format->fraction_bits;
    int exponent = bits / one;
    double significand = exponent ? one + bits % one : 2 * bits;
    return ldexp(significand, exponent - format->bias - format->fraction_bits);
}

static double decode_float(const Format *format, Element element)
{
    if (format->size > 2)
        return format->size == 8 ? element.f64 : element.f32;
    unsigned all_ones = sign_bit(format) - 1;
    unsigned bits = element.bits & all_ones;
    double magnitude = narrow_magnitude(format, bits);
    if (bits > format->largest)
        magnitude = bits == format->largest + 1 && bits != all_ones ? INFINITY : NAN;
    return element.bits & sign_bit(format) ? -magnitude : magnitude;
}

static Element encode_float(const Format *format, double value)
{
    if (format->size > 2)
        return format->size == 8 ? (Element){.f64 = value} : (Element){.f32 = value};
    if (isnan(value))
        return (Element){sign_bit(format) - 1};
    /* Encodings sort like their values, so search for the nearest; ties go to the even one.
     * 16-bit types overflow to infinity, and 8-bit types saturate. */
    double magnitude = signbit(value) ? -value : value;
    unsigned low = 0, high = format->largest + (format->size == 2);
    while (low < high) {
        unsigned bits = (low + high) / 2;
        double midpoint = (narrow_magnitude(format, bits) + narrow_magnitude(format, bits + 1)) / 2;
        if (magnitude > midpoint || (magnitude == midpoint && bits % 2))
            low = bits + 1;
        else
            high = bits;
    }
    return (Element){signbit(value) ? low | sign_bit(format) : low};
}

static Element reduce_floats(const Format *format, ncclRedOp_t op, const Element *elements, int n)
{
    double total = decode_float(format, elements[0]);
    for (int i = 1; i < n; i++) {
        double value = decode_float(format, elements[i]);
        if (op == ncclSum || op == ncclAvg)
            total += value;
        else if (op == ncclProd)
            total *= value;
        else if (op == ncclMax ? value > total : value < total)
            total = value;
    }
    return encode_float(format, op == ncclAvg ? total / n : total);
}

static Element reduce_integers(const Format *format, ncclRedOp_t op, const Element *elements, int n)
{
    /* Flipping the sign bit makes signed values compare as unsigned ones. */
    uint64_t sign = format->family == SIGNED ? sign_bit(format) : 0;
    uint64_t total = elements[0].bits;
    for (int i = 1; i < n; i++) {
        uint64_t value = elements[i].bits;
        if (op == ncclSum || op == ncclAvg)
            total += value;
        else if (op == ncclProd)
            total *= value;
        else if (((value ^ sign) > (total ^ sign)) == (op == ncclMax))
            total = value;
    }
    if (op == ncclAvg) {
        uint64_t mask = 2 * sign_bit(format) - 1;
        total = total & sign ? -((-total & mask) / n) : (total & mask) / n;
    }
    return (Element){total};
}

/* The general way is too slow for the large buffers of timed tests. */
static void sum_floats(const char *const *inputs, int input_count, float *output, size_t count)
{
    for (size_t at = 0; at < count; at++) {
        double total = ((const float *)inputs[0])[at];
        for (int i = 1; i < input_count; i++)
            total += ((const float *)inputs[i])[at];
        output[at] = total;
    }
}

void datatype_reduce(ncclDataType_t type, ncclRedOp_t op, const char *const *inputs,
                     int input_count, char *output, size_t count)
{
    if (type == ncclFloat32 && op == ncclSum) {
        sum_floats(inputs, input_count, (float *)output, count);
        return;
    }
    const Format *format = &FORMATS[type];
    Element elements[MAX_RANKS] = {0};
    for (size_t offset = 0; offset < count * format->size; offset += format->size) {
        for (int i = 0; i < input_count; i++)
            memcpy(&elements[i], inputs[i] + offset, format->size);
        Element result = format->family == FLOATING
                             ? reduce_floats(format, op, elements, input_count)
                             : reduce_integers(format, op, elements, input_count);
        memcpy(output + offset, &result, format->size);
    }
}
