/* The memory that ranks share: a sparse file in $TMPDIR, unlinked once all have mapped it. */
#include "internal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The mailboxes follow the seats, and the staging buffers follow the mailboxes. */
struct Shared {
    atomic_int arrived;
    atomic_bool broken;
    Seat seats[];
};

static size_t mailboxes_offset(size_t nranks)
{
    return sizeof(struct Shared) + nranks * sizeof(Seat);
}

static size_t staging_offset(size_t nranks)
{
    return mailboxes_offset(nranks) + nranks * nranks * sizeof(Mailbox);
}

static size_t file_size(size_t nranks)
{
    return staging_offset(nranks) + nranks * 2 * MAX_COLLECTIVE_BYTES;
}

Seat *rendezvous_seat(const Rendezvous *rendezvous, int rank)
{
    return &rendezvous->shared->seats[rank];
}

Mailbox *rendezvous_mailbox(const Rendezvous *rendezvous, int from, int to)
{
    char *mailboxes = (char *)rendezvous->shared + mailboxes_offset(rendezvous->nranks);
    return (Mailbox *)mailboxes + from * rendezvous->nranks + to;
}

char *rendezvous_staging(const Rendezvous *rendezvous, int rank, int side)
{
    char *staging = (char *)rendezvous->shared + staging_offset(rendezvous->nranks);
    return staging + (size_t)(2 * rank + side) * MAX_COLLECTIVE_BYTES;
}

static void file_path(const Rendezvous *rendezvous, char path[PATH_MAX])
{
    const char *folder = getenv("TMPDIR");
    snprintf(path, PATH_MAX, "%s/nccl-simulator-%016" PRIx64, folder && *folder ? folder : "/tmp",
             rendezvous->name);
}

static void remove_file(const Rendezvous *rendezvous)
{
    char path[PATH_MAX];
    file_path(rendezvous, path);
    unlink(path);
}

static void take_seat(Rendezvous *rendezvous, SplitChoice choice)
{
    Seat *seat = rendezvous_seat(rendezvous, rendezvous->rank);
    seat->taken = true;
    seat->choice = choice;
    rendezvous->shared->arrived++;
}

static ncclResult_t join_locked_file(Rendezvous *rendezvous, int file, SplitChoice choice)
{
    size_t size = file_size(rendezvous->nranks);
    struct stat status;
    if (fstat(file, &status) != 0 || (status.st_size == 0 && ftruncate(file, size) != 0))
        return refuse(ncclSystemError, strerror(errno));
    if (status.st_size != 0 && (size_t)status.st_size != size)
        return refuse(ncclInvalidUsage, "ranks disagree on the size of the communicator");

    struct Shared *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (shared == MAP_FAILED)
        return refuse(ncclSystemError, strerror(errno));
    /* Reading ahead, or dumping core, would fill the holes of the file. */
    madvise(shared, size, MADV_RANDOM);
    madvise(shared, size, MADV_DONTDUMP);
    if (shared->seats[rendezvous->rank].taken) {
        munmap(shared, size);
        return refuse(ncclInvalidUsage, "two callers claim one rank");
    }

    /* Before anyone can go on, so that the name is free to be used again. */
    if (shared->arrived == rendezvous->nranks - 1)
        remove_file(rendezvous);
    rendezvous->shared = shared;
    take_seat(rendezvous, choice);
    return ncclSuccess;
}

ncclResult_t rendezvous_join(Rendezvous *rendezvous, SplitChoice choice)
{
    if (rendezvous->nranks == 1) {
        rendezvous->shared = allocate(staging_offset(1));
        take_seat(rendezvous, choice);
        return ncclSuccess;
    }
    char path[PATH_MAX];
    file_path(rendezvous, path);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (file < 0)
        return refuse(ncclSystemError, strerror(errno));
    while (flock(file, LOCK_EX) != 0 && errno == EINTR) {
    }
    ncclResult_t result = join_locked_file(rendezvous, file, choice);
    /* Closing is not enough: the mapping would keep the lock. */
    flock(file, LOCK_UN);
    close(file);
    return result;
}

bool rendezvous_complete(const Rendezvous *rendezvous)
{
    return rendezvous->shared->arrived == rendezvous->nranks;
}

void rendezvous_break(const Rendezvous *rendezvous)
{
    rendezvous->shared->broken = true;
}

bool rendezvous_broken(const Rendezvous *rendezvous)
{
    return rendezvous->shared->broken;
}

void rendezvous_leave(Rendezvous *rendezvous)
{
    if (!rendezvous->shared)
        return;
    if (!rendezvous_complete(rendezvous))
        remove_file(rendezvous);
    if (rendezvous->nranks == 1)
        free(rendezvous->shared);
    else
        munmap(rendezvous->shared, file_size(rendezvous->nranks));
    rendezvous->shared = NULL;
}
