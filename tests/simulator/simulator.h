/* A simulator of collective libraries: processes on one host, no accelerator. Build it with
 *
 *   tests/simulator/build VENDOR DIR
 *
 * core/ is libsimulator.so, which does the work; libraries/ are the vendors' layers over it.
 * It aborts with "simulator: forbidden: ..." on what a vendor forbids or what would harm a job.
 *
 * These declarations have the ABI of NCCL 2.32 and of a few CUDA runtime calls, so a program
 * may be compiled against either this header or NVIDIA's. Buffers are ordinary host memory.
 * Set NCCL_DEBUG to anything to see why a call was refused. Set SIMULATOR_COUNTS to a prefix to
 * get the number of each event, capture and context call in the file <prefix><pid> at exit.
 *
 * Limits: 256 ranks in a communicator, and 1 MiB in one rank's input to a collective.
 * Beyond them a call returns ncclInvalidArgument. Sends and receives may have any size. */
#ifndef SIMULATOR_H
#define SIMULATOR_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "calls.h"
#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Devices and streams */

typedef void *cudaStream_t;

DECLARE_STREAM_CALLS(cuda)

/* Types */

#define NCCL_VERSION_CODE 23203
#define NCCL_API_MAGIC 0xcafebeef
#define NCCL_SIM_INFO_MAGIC 0x74685283
#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_SPLIT_NOCOLOR (-1)
#define NCCL_SHRINK_DEFAULT 0
#define NCCL_SHRINK_ABORT 1
#define NCCL_REVOKE_DEFAULT 0
#define NCCL_SUSPEND_MEM 1

typedef struct ncclComm *ncclComm_t;
typedef struct ncclWindow *ncclWindow_t;

typedef struct {
    char internal[128];
} ncclUniqueId;

typedef enum {
    ncclSuccess,
    ncclUnhandledCudaError,
    ncclSystemError,
    ncclInternalError,
    ncclInvalidArgument,
    ncclInvalidUsage,
    ncclRemoteError,
    ncclInProgress,
    ncclTimeout,
    ncclNumResults,
} ncclResult_t;

typedef enum {
    ncclInt8,
    ncclUint8,
    ncclInt32,
    ncclUint32,
    ncclInt64,
    ncclUint64,
    ncclFloat16,
    ncclFloat32,
    ncclFloat64,
    ncclBfloat16,
    ncclFloat8e4m3,
    ncclFloat8e5m2,
    ncclNumTypes,
    ncclChar = ncclInt8,
    ncclInt = ncclInt32,
    ncclHalf = ncclFloat16,
    ncclFloat = ncclFloat32,
    ncclDouble = ncclFloat64,
} ncclDataType_t;

typedef enum { ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg, ncclNumOps } ncclRedOp_t;

/* The `ignored` fields only keep the others at NCCL's offsets. */
typedef struct {
    size_t size;
    unsigned magic, version;
    int blocking;
    int ignored1[3];
    const void *ignored2;
    int ignored3[2];
    const char *commName;
    int ignored4[15];
} ncclConfig_t;

#define NCCL_CONFIG_INITIALIZER                                                            \
    {                                                                                      \
        sizeof(ncclConfig_t), NCCL_API_MAGIC, NCCL_VERSION_CODE, NCCL_CONFIG_UNDEF_INT,    \
        {INT_MIN, INT_MIN, INT_MIN}, NULL, {INT_MIN, INT_MIN}, NULL,                       \
        {INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN,           \
         INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN}                    \
    }

typedef struct {
    size_t size;
    unsigned magic, version;
    const void *ignored1;
    int ignored2[4];
    const void *ignored3;
    int ignored4[2];
    uint64_t ignored5[2];
} ncclCollConfig_t;

#define NCCL_COLLCONFIG_INITIALIZER                                                        \
    {                                                                                      \
        sizeof(ncclCollConfig_t), NCCL_API_MAGIC, NCCL_VERSION_CODE, NULL,                 \
        {INT_MIN, INT_MIN, INT_MIN, INT_MIN}, NULL, {1, INT_MIN}, {0, 0}                   \
    }

typedef struct {
    size_t size;
    unsigned magic, version;
    float estimatedTime;
} ncclSimInfo_t;

#define NCCL_SIM_INFO_INITIALIZER \
    {sizeof(ncclSimInfo_t), NCCL_SIM_INFO_MAGIC, NCCL_VERSION_CODE, -1}

typedef struct {
    int opCnt, peer, sigIdx, ctx;
} ncclWaitSignalDesc_t;

/* Calls */

#define DECLARE_IN_NCCL(name, parameters, arguments) ncclResult_t nccl##name parameters;
NCCL_CALLS(DECLARE_IN_NCCL)

#ifdef __cplusplus
}
#endif

#endif
