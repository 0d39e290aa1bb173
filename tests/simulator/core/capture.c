/* Stream capture. A graph keeps the operations of one stream, and each replay launches copies. */
#include "internal.h"

enum { PER_THREAD_STREAM = 2, RELAXED_MODE = 2 };

typedef struct Graph {
    TaskList operations;
} Graph;

static atomic_int active_captures;
static _Thread_local int thread_mode;

void graph_add(Graph *graph, Task *operation)
{
    tasks_push(&graph->operations, operation);
}

bool sim_any_capture(void)
{
    return active_captures > 0;
}

/* The legacy default stream waits for all others. */
bool capture_involves(const void *handle, const Stream *stream)
{
    return stream->capture || ((uintptr_t)handle < PER_THREAD_STREAM && sim_any_capture());
}

bool capture_bars_queries(void)
{
    return sim_any_capture() && thread_mode != RELAXED_MODE;
}

DeviceResult sim_capture_exchange_mode(int *mode)
{
    if (!mode || (unsigned)*mode > RELAXED_MODE)
        return DEVICE_BAD_VALUE;
    int previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return DEVICE_SUCCESS;
}

DeviceResult sim_capture_begin(void *handle)
{
    lock();
    Stream *stream = stream_find(handle, sim_current_device());
    bool can_begin = stream && !stream->capture && !stream_is_default(handle);
    if (can_begin) {
        stream->capture = allocate(sizeof(Graph));
        active_captures++;
    }
    unlock();
    return can_begin ? DEVICE_SUCCESS : DEVICE_BAD_STATE;
}

DeviceResult sim_capture_end(void *handle, void **graph)
{
    lock();
    Stream *stream = stream_find(handle, sim_current_device());
    bool can_end = stream && stream->capture;
    if (can_end) {
        *graph = stream->capture;
        stream->capture = NULL;
        active_captures--;
    }
    unlock();
    return can_end ? DEVICE_SUCCESS : DEVICE_BAD_STATE;
}

DeviceResult sim_capture_status(void *handle, int *status)
{
    if (!status)
        return DEVICE_BAD_VALUE;
    DeviceResult result = DEVICE_SUCCESS;
    lock();
    Stream *stream = stream_find(handle, sim_current_device());
    if (!stream)
        result = DEVICE_BAD_HANDLE;
    else if (!stream->capture && capture_involves(handle, stream))
        result = DEVICE_IMPLICIT_CAPTURE;
    else
        *status = stream->capture != NULL;
    unlock();
    return result;
}

static ncclResult_t replay(const Graph *graph, void *stream)
{
    TaskList together = {0};
    for (Task *task = graph->operations.first; task; task = task->next) {
        Operation operation = *(Operation *)task;
        operation.stream = stream;
        tasks_push(&together, operation_copy(&operation, task->comm));
        const Operation *next = (Operation *)task->next;
        if (!next || next->captured_launch != operation.captured_launch) {
            TRY(operations_launch(together));
            together = (TaskList){0};
        }
    }
    return ncclSuccess;
}

DeviceResult sim_graph_launch(void *graph, void *stream)
{
    lock();
    return unlock_with(replay(graph, stream)) == ncclSuccess ? DEVICE_SUCCESS : DEVICE_BAD_HANDLE;
}

DeviceResult sim_graph_destroy(void *graph)
{
    lock();
    tasks_drop(&((Graph *)graph)->operations);
    unlock();
    free(graph);
    return DEVICE_SUCCESS;
}
