/* Unique ids. The first word is a name and the rest follows from it, so an id that was damaged
 * anywhere on its way here, as by a wrapper that passes it wrongly, is refused. */
#include "internal.h"

#include <sys/syscall.h>
#include <unistd.h>

/* From the kernel, since a generator's state would repeat in forked children. */
uint64_t sim_name_random(void)
{
    uint64_t name;
    if (syscall(SYS_getrandom, &name, sizeof name, 0) != sizeof name)
        abort();
    return name;
}

/* One step of SplitMix64. */
uint64_t sim_name_derive(uint64_t name, uint64_t salt)
{
    name += (salt + 1) * 0x9e3779b97f4a7c15;
    name = (name ^ name >> 30) * 0xbf58476d1ce4e5b9;
    name = (name ^ name >> 27) * 0x94d049bb133111eb;
    return name ^ name >> 31;
}

static uint64_t id_word(uint64_t name, size_t offset)
{
    return offset == 0 ? name : sim_name_derive(name, offset);
}

void sim_id_from_name(uint64_t name, void *id, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += sizeof name)
        memcpy((char *)id + offset, &(uint64_t){id_word(name, offset)}, sizeof name);
}

ncclResult_t sim_id_to_name(const void *id, size_t bytes, uint64_t *name)
{
    if (!id)
        return refuse(ncclInvalidArgument, "null unique id");
    memcpy(name, id, sizeof *name);
    for (size_t offset = 0; offset < bytes; offset += sizeof *name) {
        uint64_t expected = id_word(*name, offset);
        if (memcmp((const char *)id + offset, &expected, sizeof expected) != 0)
            return refuse(ncclInvalidArgument, "damaged unique id");
    }
    return ncclSuccess;
}

ncclResult_t simGetUniqueId(ncclUniqueId *id)
{
    if (!id)
        return refuse(ncclInvalidArgument, "null result pointer");
    sim_id_from_name(sim_name_random(), id, sizeof *id);
    return ncclSuccess;
}
