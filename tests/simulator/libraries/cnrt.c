/* The queues of Cambricon's runtime. */
#include "../cncl.h"
#include "../core/device.h"

int cnrtSetDevice(int device)
{
    return sim_set_device(device);
}

int cnrtQueueCreate(void **queue)
{
    return sim_stream_create(queue);
}

int cnrtQueueSync(void *queue)
{
    return sim_stream_synchronize(queue);
}

int cnrtQueueDestroy(void *queue)
{
    return sim_stream_destroy(queue);
}
