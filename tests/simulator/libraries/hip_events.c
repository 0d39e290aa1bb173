/* HIP's events and capture queries. A thread that has set no device uses the first. */
#include "../core/device.h"

enum { NO_TIMING = 2 };

int hipEventCreateWithFlags(void **event, unsigned flags)
{
    return COUNTED(sim_event_create(event, !(flags & NO_TIMING)));
}

int hipEventRecord(void *event, void *stream)
{
    return COUNTED(sim_event_record(event, stream));
}

int hipEventQuery(void *event)
{
    return COUNTED(sim_event_query(event));
}

int hipEventElapsedTime(float *milliseconds, void *start, void *end)
{
    return COUNTED(sim_event_elapsed(milliseconds, start, end));
}

int hipEventDestroy(void *event)
{
    return COUNTED(sim_event_destroy(event));
}

int hipStreamIsCapturing(void *stream, int *status)
{
    return COUNTED(sim_capture_status(stream, status));
}

int hipThreadExchangeStreamCaptureMode(int *mode)
{
    return COUNTED(sim_capture_exchange_mode(mode));
}
