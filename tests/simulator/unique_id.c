/* Unique ids. The first word is a name and the rest follows from it, so an id that was damaged
 * anywhere on its way here, as by a wrapper that passes it wrongly, is refused. */
#include "internal.h"

#include <sys/random.h>

enum { ID_WORDS = sizeof(ncclUniqueId) / sizeof(uint64_t) };

/* From the kernel, since a generator's state would repeat in forked children. */
uint64_t name_random(void)
{
    uint64_t name;
    if (getrandom(&name, sizeof name, 0) != sizeof name)
        abort();
    return name;
}

/* One step of SplitMix64. */
uint64_t name_derive(uint64_t name, uint64_t salt)
{
    name += (salt + 1) * 0x9e3779b97f4a7c15;
    name = (name ^ name >> 30) * 0xbf58476d1ce4e5b9;
    name = (name ^ name >> 27) * 0x94d049bb133111eb;
    return name ^ name >> 31;
}

ncclUniqueId id_from_name(uint64_t name)
{
    uint64_t words[ID_WORDS] = {name};
    for (int i = 1; i < ID_WORDS; i++)
        words[i] = name_derive(name, i);
    ncclUniqueId id;
    memcpy(&id, words, sizeof id);
    return id;
}

ncclResult_t id_to_name(const ncclUniqueId *id, uint64_t *name)
{
    if (!id)
        return refuse(ncclInvalidArgument, "null unique id");
    memcpy(name, id, sizeof *name);
    ncclUniqueId expected = id_from_name(*name);
    if (memcmp(id, &expected, sizeof expected) != 0)
        return refuse(ncclInvalidArgument, "damaged unique id");
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    if (!id)
        return refuse(ncclInvalidArgument, "null result pointer");
    *id = id_from_name(name_random());
    return ncclSuccess;
}
