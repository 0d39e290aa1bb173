"""Runs a function as each rank of a job, whether torchrun started this process or not."""

import os

import torch
import torch.distributed as dist


def connect(rank, size, **options):
    meeting = "env://" if "RANK" in os.environ else f"file://{os.path.abspath('store')}"
    dist.init_process_group("gloo", meeting, rank=rank, world_size=size, **options)


def start(main, *arguments):
    if "RANK" in os.environ:
        main(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), *arguments)
    else:
        size, method = int(os.environ["TEST_RANKS"]), os.environ["TEST_START_METHOD"]
        torch.multiprocessing.start_processes(
            main, (size, *arguments), size, start_method=method
        )
