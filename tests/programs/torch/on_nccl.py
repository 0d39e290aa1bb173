"""A job on PyTorch's NCCL back end in which rank 2 goes wrong. Usage: on_nccl.py FAULT TIMEOUT"""

import os
import pickle
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

FAULT, TIMEOUT = sys.argv[1], timedelta(seconds=float(sys.argv[2]))
RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def wait_until_all_have_started():
    Path(f"started-{RANK}").touch()
    while len(list(Path().glob("started-*"))) < SIZE:
        time.sleep(0.02)


def next_batch(fault):
    if fault == "absent":
        time.sleep(3600)  # site: loader
    if fault == "killed":
        os.kill(os.getpid(), signal.SIGKILL)


def train_step(fault):
    dist.all_reduce(activations, group=pair)  # site: pair
    if fault == "barrier":
        dist.barrier()  # site: barrier
    dist.all_reduce(gradients[: 1024 if fault == "size" else None])  # site: gradients


def pipeline_step(fault):
    if RANK > 0:
        dist.recv(activations, RANK - 1)  # site: receive
    if fault:
        time.sleep(3600)
    if RANK < SIZE - 1:
        dist.send(activations, RANK + 1)
    dist.all_reduce(gradients)


def send_before_receiving():
    """Each send makes a pair's communicator, which its receiver has yet to join."""
    sent = dist.isend(gradients, (RANK + 1) % SIZE)  # site: first_send
    dist.irecv(torch.empty_like(gradients), (RANK - 1) % SIZE).wait()
    sent.wait()


def forward(size):
    for _ in range(3):
        dist.all_reduce(gradients[:size])  # site: capture


def serve():
    """Keeps a graph for each batch size, and never launches the last."""
    graphs = {size: torch.cuda.CUDAGraph() for size in (256, 512, 1024)}
    for size, graph in graphs.items():
        with torch.cuda.graph(graph):
            forward(size)
    for step in range(10**9 if FAULT == "graphs_endless" else 12):
        fault = FAULT if step == 7 and RANK == 2 else None
        size = 256 << (step + (fault == "graphs_size")) % 2
        if fault == "graphs_absent":
            time.sleep(3600)
        if step % 3 == 0:
            forward(size)
        else:
            graphs[size].replay()  # site: replay
        if fault == "graphs_eager":
            time.sleep(3600)
        dist.all_reduce(activations)  # site: after_replay
        torch.cuda.synchronize()


def save_pytorchs_own_record():
    c10d = torch._C._distributed_c10d
    entries = pickle.loads(c10d._dump_nccl_trace()).get("entries")
    entries = entries or pickle.loads(c10d._dump_fr_trace(backend="nccl2"))["entries"]
    calls = (f"{it['profiling_name']} {it['input_sizes'][0][0]}\n" for it in entries)
    Path(f"calls-{RANK}").write_text("".join(calls))


# The launcher might otherwise end a rank just before it says that it timed out.
if "TEST_LOGS_EVERY_TIMEOUT" in os.environ and RANK != 2 and FAULT != "killed":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
torch.cuda.set_device(RANK)
wait_until_all_have_started()
dist.init_process_group("nccl-lazy" if FAULT == "ring" else "nccl", timeout=TIMEOUT)
pairs = [dist.new_group([low, low + 1], timeout=TIMEOUT) for low in range(0, SIZE, 2)]
pair = pairs[RANK // 2]
gradients = torch.empty(4096, device="cuda")
activations = torch.empty(512, device="cuda")
for step in range(8):
    own_fault = FAULT if step == 5 and RANK == 2 else None
    next_batch(own_fault)
    if FAULT == "ring" and step == 5:
        send_before_receiving()
    (pipeline_step if FAULT == "pipeline" and step > 0 else train_step)(own_fault)
    torch.cuda.synchronize()
if FAULT.startswith("graphs"):
    serve()
if FAULT == "none":
    dist.broadcast(gradients, 1)
    dist.all_gather_into_tensor(gradients[: 512 * SIZE], activations)
    dist.reduce_scatter_tensor(activations, gradients[: 512 * SIZE])
    torch.cuda.synchronize()
    save_pytorchs_own_record()
dist.destroy_process_group()
