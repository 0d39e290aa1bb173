/* HCCL's constructors. A communicator's label is what HcclGetCommName gives. */
#include "hcomm.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { ROOT_INFO_FILLED_BYTES = 200, MAX_TABLE_BYTES = 1 << 16 };

static const uint32_t CONFIG_MAGIC = 0xf0f0f0f0;
static const uint64_t NOT_A_MEMBER = 0xffffffff;

typedef struct {
    char bytes[4108];
} RootInfo;

/* Its first fields. */
typedef struct {
    size_t size;
    uint32_t magic, version;
    char ignored[16];
    char name[LABEL_BYTES];
} Config;

static int join(ncclComm_t *out, uint64_t name, uint32_t nranks, uint32_t rank,
                const Config *config, const char *default_label)
{
    if (config && (config->size < sizeof *config || config->magic != CONFIG_MAGIC))
        return HCCL_BAD_PARAMETER;
    ncclResult_t result = sim_join(out, name, nranks, rank, sim_current_device());
    const char *label = config && config->name[0] ? config->name : default_label;
    if (result == ncclSuccess)
        snprintf(sim_comm_label(*out), LABEL_BYTES, "%.*s", LABEL_BYTES - 1, label);
    return own_result(result);
}

/* Address, port, device and timestamp, of which the last is the simulator's name. */
static void write_root_label(char label[LABEL_BYTES], uint64_t name)
{
    snprintf(label, LABEL_BYTES, "127.0.0.1_60000_0_%" PRIu64, name);
}

static int join_roots(uint32_t nranks, uint32_t root_count, const RootInfo *roots, uint32_t rank,
                      const Config *config, ncclComm_t *out)
{
    if (!roots || root_count == 0)
        return HCCL_NULL_POINTER;
    uint64_t name = 0, root_name;
    for (uint32_t i = 0; i < root_count; i++) {
        if (sim_id_to_name(&roots[i], ROOT_INFO_FILLED_BYTES, &root_name) != ncclSuccess)
            return HCCL_BAD_PARAMETER;
        name = sim_name_derive(name, root_name);
    }
    char label[LABEL_BYTES];
    write_root_label(label, name);
    return join(out, name, nranks, rank, config, label);
}

/* The ranks are counted, and the rest of the table only names the communicator. */
static int join_table(const char *path, uint32_t rank, const Config *config, ncclComm_t *out)
{
    char table[MAX_TABLE_BYTES + 1] = "";
    FILE *file = path ? fopen(path, "r") : NULL;
    if (!file)
        return HCCL_CANNOT_OPEN_FILE;
    size_t bytes = fread(table, 1, MAX_TABLE_BYTES, file);
    fclose(file);

    uint64_t name = 0;
    for (size_t at = 0; at < bytes; at++)
        name = sim_name_derive(name, table[at]);
    uint32_t nranks = 0;
    for (const char *at = table; (at = strstr(at, "\"rank_id\"")); at++)
        nranks++;
    return join(out, name, nranks, rank, config, "hccl_world_group");
}

int HcclGetRootInfo(RootInfo *root)
{
    if (!root)
        return HCCL_NULL_POINTER;
    sim_id_from_name(sim_name_random(), root, ROOT_INFO_FILLED_BYTES);
    return HCCL_SUCCESS;
}

int HcclGetRootInfoScalable(RootInfo *root) __attribute__((alias("HcclGetRootInfo")));

int HcclCommInitRootInfo(uint32_t nranks, const RootInfo *root, uint32_t rank, ncclComm_t *out)
{
    return join_roots(nranks, 1, root, rank, NULL, out);
}

/* Stands for the private entries through which Huawei's own components make communicators. */
int HcclCommInitRootInfoInner(uint32_t nranks, const RootInfo *root, uint32_t rank, ncclComm_t *out)
    __attribute__((alias("HcclCommInitRootInfo")));

int HcclCommInitRootInfoConfig(uint32_t nranks, const RootInfo *root, uint32_t rank,
                               const Config *config, ncclComm_t *out)
{
    return config ? join_roots(nranks, 1, root, rank, config, out) : HCCL_NULL_POINTER;
}

int HcclCommInitRootInfoScalable(uint32_t nranks, uint32_t root_count, const RootInfo *roots,
                                 uint32_t rank, uint32_t extra_roots, const Config *config,
                                 ncclComm_t *out)
{
    if (extra_roots != 0)
        return HCCL_BAD_PARAMETER;
    return join_roots(nranks, root_count, roots, rank, config, out);
}

int HcclCommInitClusterInfo(const char *path, uint32_t rank, ncclComm_t *out)
{
    return join_table(path, rank, NULL, out);
}

int HcclCommInitClusterInfoConfig(const char *path, uint32_t rank, const Config *config,
                                  ncclComm_t *out)
{
    return config ? join_table(path, rank, config, out) : HCCL_NULL_POINTER;
}

int HcclCreateSubCommConfig(ncclComm_t *parent, uint32_t nranks, const uint32_t *members,
                            uint64_t sub_id, uint32_t rank, const Config *config, ncclComm_t *out)
{
    if (!members && sub_id == NOT_A_MEMBER)
        return HCCL_SUCCESS;
    if (!parent || !members || !config)
        return HCCL_NULL_POINTER;
    uint64_t name;
    int rank_in_parent;
    if (sim_comm_name(*parent, &name) || simCommUserRank(*parent, &rank_in_parent) ||
        rank >= nranks || members[rank] != (uint32_t)rank_in_parent)
        return HCCL_BAD_PARAMETER;
    name = sim_name_derive(name, sub_id);
    for (uint32_t i = 0; i < nranks; i++)
        name = sim_name_derive(name, members[i]);
    char label[2 * LABEL_BYTES];
    snprintf(label, sizeof label, "%s_sub_%" PRIu64, sim_comm_label(*parent), sub_id);
    return join(out, name, nranks, rank, config, label);
}

int HcclCommInitAll(uint32_t count, const int32_t *devices, ncclComm_t *out)
{
    if (!devices)
        return HCCL_NULL_POINTER;
    ncclResult_t result = simCommInitAll(out, count, devices);
    uint64_t name = sim_name_random();
    for (uint32_t i = 0; result == ncclSuccess && i < count; i++)
        write_root_label(sim_comm_label(out[i]), name);
    return own_result(result);
}
