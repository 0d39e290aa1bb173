/* The one event call that T-Head's runtime is known to have. It tells that runtime from others. */
#include "../core/device.h"

int hggcEventQuery(void *event)
{
    return COUNTED(sim_event_query(event));
}
