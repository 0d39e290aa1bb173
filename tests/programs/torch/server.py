"""A healthy server. Rank 0 waits on a queue for a request, and the workers in a broadcast."""

import queue
import threading

import ranks
import torch
import torch.distributed as dist


def next_request(data):
    dist.broadcast(data, 0)


def main(rank, size):
    ranks.connect(rank, size)
    requests, data = queue.Queue(), torch.zeros(4)
    for request in range(11):
        if rank == 0:
            threading.Timer(7 if request == 10 else 0, requests.put, [1]).start()
            requests.get()  # site: queue
        next_request(data)
        dist.all_reduce(data)
    # Gloo can abort at exit, untraced too, if its threads still hold a tensor.
    dist.destroy_process_group()


if __name__ == "__main__":
    ranks.start(main)
