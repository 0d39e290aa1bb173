/* The graphs of a runtime shaped like CUDA's, under the prefix RUNTIME. Every capture is global,
 * and a graph is its own executable. */
#include "../core/device.h"
#include "../runtime.h"

DECLARE_GRAPH_CALLS(RUNTIME)

int PASTE(RUNTIME, StreamBeginCapture)(void *stream, int mode)
{
    return mode == 0 ? sim_capture_begin(stream) : DEVICE_BAD_VALUE;
}

int PASTE(RUNTIME, StreamEndCapture)(void *stream, void **graph)
{
    return sim_capture_end(stream, graph);
}

int PASTE(RUNTIME, GraphInstantiateWithFlags)(void **out, void *graph, unsigned long long flags)
{
    *out = graph;
    return flags == 0 ? DEVICE_SUCCESS : DEVICE_BAD_VALUE;
}

int PASTE(RUNTIME, GraphLaunch)(void *executable, void *stream)
{
    return sim_graph_launch(executable, stream);
}

int PASTE(RUNTIME, GraphExecDestroy)(void *executable)
{
    return sim_graph_destroy(executable);
}
