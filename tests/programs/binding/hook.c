/* Another tool's preload. It hooks dlsym, and must be optimized, so that its last call is a jump. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#ifdef __aarch64__
#define OLDEST_VERSION "GLIBC_2.17"
#else
#define OLDEST_VERSION "GLIBC_2.2.5"
#endif

typedef void *Dlsym(void *, const char *);

void *dlsym(void *handle, const char *name)
{
    static Dlsym *next;
    if (!next) {
        next = ((Dlsym *)dlvsym(RTLD_NEXT, "dlsym", OLDEST_VERSION))(RTLD_NEXT, "dlsym");
    }
    if (!strcmp(name, "sees_own_scope"))
        puts("the other hook was asked");
    return next(handle, name);
}
