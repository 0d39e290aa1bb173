"""A small data-parallel job whose data loader runs dry on rank 2. It needs no accelerator.

colltrace run --timeout 5 --kill-on-hang -- torchrun --nproc-per-node 4 examples/train.py
"""

import os
import queue

import torch
import torch.distributed as dist


def next_batch(batches: queue.Queue[torch.Tensor]) -> torch.Tensor:
    return batches.get()


def main() -> None:
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    else:
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    batches: queue.Queue[torch.Tensor] = queue.Queue()
    for _ in range(5 if dist.get_rank() == 2 else 8):
        batches.put(torch.ones(4096))

    for _ in range(8):
        loss = next_batch(batches).square()
        dist.all_reduce(loss)
    dist.destroy_process_group()


main()
