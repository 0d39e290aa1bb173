/* Devices and streams. A device is only a number; a stream is a thread that runs tasks in order. */
#include "internal.h"

/* CUDA reserves the handles 0, 1 and 2 for default streams. */
enum { LAST_DEFAULT_HANDLE = 2 };

struct CUstream_st {
    LIST_ENTRY(CUstream_st) link;
    TaskList queue;
    uint64_t queued, finished;
    bool destroyed;
    pthread_cond_t work_queued, work_finished;
};

static LIST_HEAD(, CUstream_st) created_streams;
static Stream *default_streams[MAX_DEVICES];
static _Thread_local int thread_device;

static void run_next_launch(Stream *stream)
{
    TaskList tasks = {0};
    uint64_t count = 0;
    uint64_t launch = stream->queue.first->launch;
    for (; stream->queue.first && stream->queue.first->launch == launch; count++)
        tasks_push(&tasks, tasks_pop(&stream->queue));
    tasks_run(tasks);
    stream->finished += count;
    pthread_cond_broadcast(&stream->work_finished);
}

static void *work(void *argument)
{
    Stream *stream = argument;
    lock();
    while (stream->queue.first || !stream->destroyed) {
        if (stream->queue.first)
            run_next_launch(stream);
        else
            await(&stream->work_queued);
    }
    unlock();
    pthread_cond_destroy(&stream->work_queued);
    pthread_cond_destroy(&stream->work_finished);
    free(stream);
    return NULL;
}

static Stream *start_stream(void)
{
    Stream *stream = allocate(sizeof *stream);
    pthread_cond_init(&stream->work_queued, NULL);
    pthread_cond_init(&stream->work_finished, NULL);
    start_thread(work, stream);
    return stream;
}

static Stream *find_created(cudaStream_t handle)
{
    Stream *stream;
    LIST_FOREACH(stream, &created_streams, link) {
        if (stream == handle)
            return stream;
    }
    return NULL;
}

Stream *stream_find(cudaStream_t handle, int device)
{
    if ((uintptr_t)handle > LAST_DEFAULT_HANDLE)
        return find_created(handle);
    if (!default_streams[device])
        default_streams[device] = start_stream();
    return default_streams[device];
}

void stream_push(Stream *stream, Task *task)
{
    tasks_push(&stream->queue, task);
    stream->queued++;
    pthread_cond_signal(&stream->work_queued);
}

int current_device(void)
{
    return thread_device;
}

cudaError_t cudaSetDevice(int device)
{
    if (device < 0 || device >= MAX_DEVICES)
        return cudaErrorInvalidDevice;
    thread_device = device;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device)
{
    if (!device)
        return cudaErrorInvalidValue;
    *device = thread_device;
    return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t *out)
{
    if (!out)
        return cudaErrorInvalidValue;
    lock();
    Stream *stream = start_stream();
    LIST_INSERT_HEAD(&created_streams, stream, link);
    unlock();
    *out = stream;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle)
{
    lock();
    Stream *stream = stream_find(handle, thread_device);
    if (stream) {
        uint64_t target = stream->queued;
        while (stream->finished < target)
            await(&stream->work_finished);
    }
    unlock();
    return stream ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

/* As in CUDA, this returns at once and the queued work still runs. */
cudaError_t cudaStreamDestroy(cudaStream_t handle)
{
    lock();
    Stream *stream = find_created(handle);
    cudaError_t result = stream ? cudaSuccess : cudaErrorInvalidResourceHandle;
    if (stream) {
        LIST_REMOVE(stream, link);
        stream->destroyed = true;
        pthread_cond_signal(&stream->work_queued);
    }
    unlock();
    return result;
}
