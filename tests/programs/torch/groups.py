"""A healthy job that makes its groups in less usual ways."""

from datetime import timedelta

import ranks
import torch
import torch.distributed as dist


def use(group):
    group.allreduce(torch.ones(2)).wait()


def bare(name, store, rank, size, seconds=100):
    """A group that `torch.distributed` does not know of, as vLLM makes them."""
    prefixed = dist.PrefixStore(name, store)
    return dist.ProcessGroupGloo(prefixed, rank, size, timedelta(seconds=seconds))


def main(rank, size):
    store = dist.FileStore("shared-store")
    use(bare("bare", store, rank, size))

    # Rank 0 tries once in vain, on a store that nobody else comes to.
    if rank == 0:
        try:
            bare("late", dist.HashStore(), rank, size, seconds=0.1)
        except RuntimeError:
            pass
        else:
            raise AssertionError("it connected alone")
    use(bare("late", store, rank, size))

    for attempt in range(2):
        own_store = dist.FileStore(f"store-{attempt}")
        dist.init_process_group("gloo", store=own_store, rank=rank, world_size=size)
        for members in [[0, 1], [1, 2]] if attempt == 0 else []:
            pair = dist.new_group(members)
            if rank in members:
                use(pair)
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    ranks.start(main)
