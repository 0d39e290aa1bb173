"""Four ranks train, and the data loader of rank 2 runs dry."""

import os
import queue

import nccl

RANKS, CULPRIT, BAD_STEP = 4, 2, 5


def next_batch(batches):
    return batches.get()  # site: stuck


def train(rank):
    batches = queue.Queue()
    for step in range(2 * BAD_STEP):
        if (rank, step) != (CULPRIT, BAD_STEP):
            batches.put(step)
        next_batch(batches)  # site: load
        nccl.all_reduce()  # site: reduce


shared_id = nccl.unique_id()
for rank in range(RANKS):
    if os.fork() == 0:
        nccl.join(shared_id, RANKS, rank)
        train(rank)
        break
else:
    os.wait()
