"""Rank 1 posts more receives at once than the tracer has room to follow."""

import ranks
import torch
import torch.distributed as dist

MESSAGES = 5000


def main(rank, size):
    ranks.connect(rank, size)
    if rank == 0:
        dist.barrier()
        for _ in range(MESSAGES):
            dist.send(torch.ones(1), 1)
        never_awaited = dist.isend(torch.ones(1), 1)
        dist.barrier()
        del never_awaited
    else:
        posted = [dist.irecv(torch.ones(1), 0) for _ in range(MESSAGES + 1)]
        dist.barrier()
        for receive in posted:
            receive.wait()
        dist.barrier()


if __name__ == "__main__":
    ranks.start(main)
