/* What the layers of the NCCL family share: their names, and the way to the core's numbers. */
#ifndef SIMULATOR_FAMILY_H
#define SIMULATOR_FAMILY_H

#include "../core/core.h"
#include "../nccl_family.h"

#define OWN(name) PASTE(PREFIX, name)

NCCL_CALLS(DECLARE_WITH_PREFIX)
EXTRA_CALLS(DECLARE_WITH_PREFIX)

static inline int core_type(int number)
{
    for (int type = 0; type < TYPE_COUNT; type++) {
        if (TYPE_NUMBER(type) == number)
            return type;
    }
    return -1;
}

static inline int core_op(int number)
{
    for (int op = 0; op < ncclNumOps; op++) {
        if (OP_NUMBER(op) == number)
            return op;
    }
    return -1;
}

#define TYPE(type) core_type(type)
#define OP(op) core_op(op)

#endif
