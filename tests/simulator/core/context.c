/* Devices and their contexts. A device is only a number, and its context only an address. */
#include "internal.h"

static char contexts[MAX_DEVICES];
static _Thread_local char *thread_context;

void *context_of(int device)
{
    return &contexts[device];
}

DeviceResult sim_set_device(int device)
{
    if (device < 0 || device >= MAX_DEVICES)
        return DEVICE_BAD_DEVICE;
    return sim_set_context(context_of(device));
}

int sim_current_device(void)
{
    return thread_context ? thread_context - contexts : 0;
}

DeviceResult sim_set_context(void *context)
{
    if (context && (uintptr_t)context - (uintptr_t)contexts >= MAX_DEVICES)
        return DEVICE_NO_CONTEXT;
    thread_context = context;
    return DEVICE_SUCCESS;
}

void *sim_current_context(void)
{
    return thread_context;
}
