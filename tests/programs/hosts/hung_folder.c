/* Preloaded, it makes every folder named "hung" behave as one on a lost file server. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "../check.h"

int mkdir(const char *path, mode_t mode)
{
    const char *name = strrchr(path, '/');
    if (name && !strcmp(name, "/hung"))
        sleep_for_ever();
    return mkdirat(AT_FDCWD, path, mode);
}
