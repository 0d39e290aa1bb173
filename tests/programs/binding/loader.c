/* Reaches two copies of a library in every way that frameworks do, and checks that each call gets to
 * the right one. Calls have the counts 1, 2, 3 and so on, for the test to find in the trace. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#include "../check.h"

typedef int AllReduce(void *, void *, unsigned long, int, int, void *, void *);

/* The tracer exports this name, and no library has it. */
int ncclAlltoAll(void) __attribute__((weak));

static unsigned long calls;

static void *load(const char *path, int scope)
{
    void *handle = dlopen(path, RTLD_NOW | scope);
    CHECK(handle);
    return handle;
}

static int ask(void *plugin, const char *question, unsigned long count)
{
    return ((int (*)(unsigned long))dlsym(plugin, question))(count);
}

static int call_by_handle(void *handle)
{
    int mark = 0;
    ((AllReduce *)dlsym(handle, "ncclAllReduce"))(&mark, 0, ++calls, 7, 0, 0, 0);
    return mark;
}

static void check_is_missing(void *handle, const char *name)
{
    CHECK(!dlsym(handle, name));
    const char *error = dlerror();
    CHECK(error && strstr(error, name));
}

int main(void)
{
    CHECK(!ncclAlltoAll);
    check_is_missing(RTLD_DEFAULT, "ncclAllReduce");

    /* A plugin may be loaded where another one was, and a first call must keep the job's dlerror. */
    for (int mark = 1; mark <= 2; mark++) {
        void *plugin = load(mark == 1 ? "./plugin1.so" : "./plugin2.so", RTLD_LOCAL);
        int (*call)(unsigned long) = dlsym(plugin, "call_linked");
        CHECK(!dlopen("./missing.so", RTLD_NOW));
        CHECK(call(++calls) == mark);
        const char *error = dlerror();
        CHECK(error && strstr(error, "missing.so"));
        dlclose(plugin);
        CHECK(!dlopen("./libcopy1.so", RTLD_NOW | RTLD_NOLOAD));
    }

    void *first = load("./plugin1.so", RTLD_LOCAL), *second = load("./plugin2.so", RTLD_LOCAL);
    for (int round = 0; round < 2; round++) {
        CHECK(ask(second, "call_linked", ++calls) == 2 && ask(first, "call_linked", ++calls) == 1);
        CHECK(ask(second, "call_default", ++calls) == 2 && ask(first, "call_default", ++calls) == 1);
    }
    CHECK(ask(first, "sees_own_scope", 0) && !ask(first, "sees_missing_function", 0));

    void *copy1 = load("./libcopy1.so", RTLD_LOCAL), *copy2 = load("./libcopy2.so", RTLD_LOCAL);
    CHECK(call_by_handle(copy2) == 2 && call_by_handle(copy1) == 1 && !dlerror());
    for (int repeat = 0; repeat < 5000; repeat++)
        CHECK(dlsym(copy1, "ncclAllReduce") == dlsym(first, "ncclAllReduce"));
    check_is_missing(copy1, "ncclAlltoAll");
    check_is_missing(RTLD_DEFAULT, "ncclAllReduce");
    check_is_missing(load(NULL, 0), "ncclAllReduce");

    /* A copy that becomes global later does not take over those that were bound before. */
    load("./libcopy2.so", RTLD_GLOBAL);
    CHECK(call_by_handle(RTLD_DEFAULT) == 2 && call_by_handle(load(NULL, 0)) == 2);
    CHECK(ask(first, "call_linked", ++calls) == 1);
    printf("%lu\n", calls);
}
