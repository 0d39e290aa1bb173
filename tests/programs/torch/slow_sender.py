"""In each step rank 1 is slow, rank 2 waits for its message, and the rest wait in a collective."""

import time

import ranks
import torch
import torch.distributed as dist


def main(rank, size):
    ranks.connect(rank, size)
    data = torch.zeros(8)
    for _ in range(16):
        if rank == 1:
            time.sleep(0.15)
            dist.send(data, 2)
        if rank == 2:
            dist.recv(data, 1)
        dist.all_reduce(data)
    dist.destroy_process_group()


if __name__ == "__main__":
    ranks.start(main)
