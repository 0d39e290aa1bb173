"""Trains a small model with DDP, FSDP2 and a pipeline, and writes down each rank's losses."""

from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

STEPS, WIDTH = 4, 8


def block():
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh())


def batch():
    return torch.randn(8, WIDTH), torch.randn(8, WIDTH)


def train(model, forward_and_backward):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(STEPS):
        optimizer.zero_grad()
        yield forward_and_backward(*batch())
        optimizer.step()


def data_parallel(model):
    def step(inputs, targets):
        loss = nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        return loss.item()

    return train(model, step)


def ddp():
    model = nn.Sequential(block(), block())
    return data_parallel(nn.parallel.DistributedDataParallel(model))


def fsdp():
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    model = nn.Sequential(block(), block())
    for module in [*model, model]:
        fully_shard(module, mesh=mesh)
    return data_parallel(model)


def pipeline():
    model, stages = block(), dist.get_world_size()
    stage = PipelineStage(model, dist.get_rank(), stages, torch.device("cpu"))
    schedule = Schedule1F1B(stage, n_microbatches=4, loss_fn=nn.functional.mse_loss)

    def step(inputs, targets):
        losses = []
        if stage.is_first:
            schedule.step(inputs)
        else:
            schedule.step(target=targets, losses=losses)
        return sum(loss.item() for loss in losses)

    return train(model, step)


dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(rank)
lines = [f"{way.__name__} {list(way())}\n" for way in (ddp, fsdp, pipeline)]
Path(f"losses-{rank}").write_text("".join(lines))
dist.barrier()
recorded = torch._C._distributed_c10d._dump_fr_trace_json()
Path(f"flight-{rank}.json").write_bytes(recorded)
dist.destroy_process_group()
