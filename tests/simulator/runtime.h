/* The calls that the runtimes shaped like CUDA's share, under any prefix. */
#ifndef SIMULATOR_RUNTIME_H
#define SIMULATOR_RUNTIME_H

#include "paste.h"

#define DECLARE_STREAM_CALLS(prefix)                    \
    int PASTE(prefix, SetDevice)(int device);           \
    int PASTE(prefix, GetDevice)(int *device);          \
    int PASTE(prefix, StreamCreate)(void **stream);     \
    int PASTE(prefix, StreamSynchronize)(void *stream); \
    int PASTE(prefix, StreamDestroy)(void *stream);

#define DECLARE_GRAPH_CALLS(prefix)                                                                \
    int PASTE(prefix, StreamBeginCapture)(void *stream, int mode);                                 \
    int PASTE(prefix, StreamEndCapture)(void *stream, void **graph);                               \
    int PASTE(prefix, GraphInstantiateWithFlags)(void **out, void *graph, unsigned long long);     \
    int PASTE(prefix, GraphLaunch)(void *executable, void *stream);                                \
    int PASTE(prefix, GraphExecDestroy)(void *executable);

#endif
