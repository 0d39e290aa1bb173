/* A library shaped like NCCL: each call that nccl_family.h gives it goes on to the core. */
#include "family.h"

#include <string.h>

/* T-Head's NCCL layer goes through the public PCCL names, so an interposer is entered twice. */
#if VENDOR_ppu_nccl
#define NEXT(name) PASTE(pccl, name)
#define NEXT_CONFIG_MAGIC PCCL_CONFIG_MAGIC
#define DECLARE_NEXT(name, parameters, arguments) ncclResult_t NEXT(name) parameters;
NCCL_CALLS(DECLARE_NEXT)
#else
#define NEXT(name) PASTE(sim, name)
#define NEXT_CONFIG_MAGIC NCCL_API_MAGIC
#endif

#define FORWARD(name, parameters, arguments) \
    ncclResult_t OWN(name) parameters        \
    {                                        \
        return NEXT(name) arguments;         \
    }

BASIC_CALLS(FORWARD)

#if HAS_SHUTDOWN_CALLS
SHUTDOWN_CALLS(FORWARD)
#endif

#if HAS_SPLIT_CALLS
static ncclConfig_t *next_config(const ncclConfig_t *config, ncclConfig_t *copy)
{
    if (!config)
        return NULL;
    memcpy(copy, config, config->size < sizeof *copy ? config->size : sizeof *copy);
    copy->magic = config->magic == CONFIG_MAGIC ? NEXT_CONFIG_MAGIC : 0;
    return copy;
}

#define CONFIG(config) next_config(config, &(ncclConfig_t){0})

SPLIT_CALLS(FORWARD)
#endif

/* RCCL has its own, in rccl.c. */
#if HAS_GATHER_CALLS && !VENDOR_amd
GATHER_CALLS(FORWARD)
#endif
#if HAS_ALL_TO_ALL_CALLS && !VENDOR_amd
ALL_TO_ALL_CALLS(FORWARD)
#endif

#if HAS_ELASTIC_CALLS
ELASTIC_CALLS(FORWARD)
#endif
#if HAS_CONFIGURED_CALLS
CONFIGURED_CALLS(FORWARD)
#endif
#if HAS_SIGNAL_CALLS
SIGNAL_CALLS(FORWARD)
#endif

#if HAS_BCAST
/* As in NCCL, this calls the public name, so an interposer is entered twice. */
ncclResult_t OWN(Bcast)(BCAST_PARAMETERS)
{
    return OWN(Broadcast)(buffer, buffer, count, type, root, comm, stream);
}
#endif

#ifdef DEVICE_QUERY
ncclResult_t OWN(DEVICE_QUERY)(ncclComm_t comm, int *device)
{
    return NEXT(CommCuDevice)(comm, device);
}
#endif

#ifdef LIBRARY_VERSION
ncclResult_t OWN(GetVersion)(int *version)
{
    if (!version)
        return ncclInvalidArgument;
    *version = LIBRARY_VERSION;
    return ncclSuccess;
}
#endif

#if VENDOR_nvidia || VENDOR_amd
const char *OWN(GetErrorString)(ncclResult_t result)
{
    static const char *const descriptions[ncclNumResults] = {
        [ncclSuccess] = "success",
        [ncclUnhandledCudaError] = "device error",
        [ncclSystemError] = "system error",
        [ncclInternalError] = "internal error",
        [ncclInvalidArgument] = "invalid argument",
        [ncclInvalidUsage] = "invalid usage",
        [ncclRemoteError] = "remote error",
        [ncclInProgress] = "in progress",
        [ncclTimeout] = "timeout",
    };
    return (unsigned)result < ncclNumResults ? descriptions[result] : "unknown result";
}
#endif
