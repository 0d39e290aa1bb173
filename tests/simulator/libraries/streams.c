/* The devices and streams of a runtime shaped like CUDA's, under the prefix RUNTIME. */
#include "../core/device.h"
#include "../runtime.h"

DECLARE_STREAM_CALLS(RUNTIME)

int PASTE(RUNTIME, SetDevice)(int device)
{
    sim_count(__func__);
    return sim_set_device(device);
}

int PASTE(RUNTIME, GetDevice)(int *device)
{
    sim_count(__func__);
    if (!device)
        return DEVICE_BAD_VALUE;
    *device = sim_current_device();
    return DEVICE_SUCCESS;
}

int PASTE(RUNTIME, StreamCreate)(void **stream)
{
    return sim_stream_create(stream);
}

int PASTE(RUNTIME, StreamSynchronize)(void *stream)
{
    return sim_stream_synchronize(stream);
}

int PASTE(RUNTIME, StreamDestroy)(void *stream)
{
    return sim_stream_destroy(stream);
}
