/* Makes calls with the counts 1, 2, 3... until it is killed, on a library that does nothing. The
 * file `returned` always holds the count of a call that has returned: the last, or the one before. */
#include <fcntl.h>
#include <sys/mman.h>

#include "check.h"
#include "simulator.h"

int main(void)
{
    alarm(120);
    int file = open("returned", O_RDWR | O_CREAT, 0600);
    CHECK(!ftruncate(file, sizeof(size_t)));
    volatile size_t *returned = mmap(NULL, sizeof *returned, PROT_WRITE, MAP_SHARED, file, 0);
    ncclComm_t comm;
    CHECK(returned != MAP_FAILED && !ncclCommInitRank(&comm, 1, (ncclUniqueId){{1}}, 0));
    for (size_t count = 1;; count++) {
        CHECK(!ncclAllReduce(NULL, NULL, count, ncclFloat32, ncclSum, comm, NULL));
        *returned = count;
    }
}
