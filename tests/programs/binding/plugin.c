/* Loaded with RTLD_LOCAL, as Python loads an extension, and linked to one copy of the library. */
#define _GNU_SOURCE
#include <dlfcn.h>

typedef int AllReduce(void *, void *, unsigned long, int, int, void *, void *);
AllReduce ncclAllReduce;

int plugin_secret = 5;

int call_linked(unsigned long count)
{
    int mark = 0;
    ncclAllReduce(&mark, 0, count, 7, 0, 0, 0);
    return mark;
}

int call_default(unsigned long count)
{
    int mark = 0;
    ((AllReduce *)dlsym(RTLD_DEFAULT, "ncclAllReduce"))(&mark, 0, count, 7, 0, 0, 0);
    return mark;
}

/* The loader finds these only if it sees this plugin as the caller of dlsym. */
int sees_own_scope(unsigned long unused)
{
    (void)unused;
    return dlsym(RTLD_DEFAULT, "plugin_secret") && dlsym(RTLD_NEXT, "ncclBcast");
}

int sees_missing_function(unsigned long unused)
{
    (void)unused;
    return dlsym(RTLD_DEFAULT, "ncclAlltoAll") != 0;
}
