"""Makes every call that Gloo has, and writes down what the trace should say of each."""

from pathlib import Path

import ranks
import torch
import torch.distributed as dist
from torch import ones
from torch.distributed import ReduceOp

NO_PEER = -2
DTYPES = {
    torch.float64: "f64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.int32: "i32",
    torch.int64: "i64",
}
REDUCE_OPS = {
    "SUM": "sum",
    "AVG": "average",
    "PRODUCT": "product",
    "MIN": "min",
    "MAX": "max",
    "BAND": "bit_and",
    "BOR": "bit_or",
    "BXOR": "bit_xor",
}
expected = []


def expect(op, count=0, dtype="f32", peer=NO_PEER, **details):
    words = [op, count, dtype if count else "none", peer]
    words += [f"{name}={value}" for name, value in details.items()]
    expected.append(" ".join(map(str, words)) + "\n")


def in_bytes(counts):
    return ",".join(str(4 * count) for count in counts)


def reductions(rank, size):
    for dtype, name in DTYPES.items():
        dist.all_reduce(ones(2, 3, dtype=dtype))
        expect("all_reduce", 6, name, reduce="sum")
    for op, name in REDUCE_OPS.items():
        dtype = torch.float64 if op == "AVG" else torch.int32
        dist.all_reduce(ones(2, dtype=dtype), getattr(ReduceOp, op))
        expect("all_reduce", 2, DTYPES[dtype], reduce=name)
    dist.all_reduce(torch.eye(3)[rank].to_sparse())
    expect("all_reduce", 3, reduce="sum")
    dist.all_reduce_coalesced([ones(2), ones(5)], ReduceOp.MIN)
    expect("all_reduce", 7, reduce="min")
    dist.reduce(ones(4), 2, ReduceOp.MAX)
    expect("reduce", 4, peer=2, reduce="max")
    dist.reduce_scatter(ones(2), [ones(2)] * size, ReduceOp.MAX)
    expect("reduce_scatter", 2, reduce="max")
    dist.reduce_scatter(ones(rank + 1), [ones(n + 1) for n in range(size)])
    expect("reduce_scatter_v", rank + 1, reduce="sum", send=in_bytes([1, 2, 3]))
    dist.reduce_scatter_tensor(ones(3), ones(3 * size), ReduceOp.MIN)
    expect("reduce_scatter", 3, reduce="min")
    with dist._coalescing_manager():
        for count in (1, 4):
            dist.reduce_scatter_tensor(ones(count), ones(count * size))
    expect("reduce_scatter", 5, reduce="sum")


def movements(rank, size):
    def each(count):
        return [ones(count) for _ in range(size)]

    dist.broadcast(ones(5), 1)
    expect("broadcast", 5, peer=1)
    dist.gather(ones(2), each(2) if rank == 2 else None, 2)
    expect("gather", 2, peer=2)
    dist.scatter(ones(3), each(3) if rank == 1 else None, 1)
    expect("scatter", 3, peer=1)
    dist.all_gather(each(4), ones(4))
    expect("all_gather", 4)
    dist.all_gather_into_tensor(ones(2 * size), ones(2))
    expect("all_gather", 2)
    dist.all_gather_coalesced([[ones(1), ones(2)] for _ in each(0)], [ones(1), ones(2)])
    expect("all_gather", 3)
    with dist._coalescing_manager():
        for count in (2, 4):
            dist.all_gather_into_tensor(ones(count * size), ones(count))
    expect("all_gather", 6)

    equal = in_bytes([2] * size)
    dist.all_to_all(each(2), each(2))
    expect("all_to_all_v", 2 * size, send=equal, recv=equal)
    dist.all_to_all_single(ones(2 * size), ones(2 * size))
    expect("all_to_all_v", 2 * size, send=equal, recv=equal)
    sent, received = list(range(size)), [rank] * size
    dist.all_to_all_single(ones(sum(received), 2), ones(sum(sent), 2), received, sent)
    send, recv = (in_bytes(2 * row for row in rows) for rows in (sent, received))
    expect("all_to_all_v", 2 * sum(sent), send=send, recv=recv)


def messages(rank, size):
    after, before = (rank + 1) % size, (rank - 1) % size
    for tag, source in enumerate([before, None]):
        sending = dist.isend(ones(3), after, tag=tag)
        expect("send", 3, peer=after)
        dist.recv(ones(3), source, tag=tag)
        expect("recv", 3, peer=before)
        sending.wait()


def refusals(rank, size):
    """One rank's refused calls must leave its numbers in line with the others'."""
    for call, message in [
        (lambda: dist.group.WORLD.broadcast(ones(1), size), "invalid root rank"),
        (lambda: dist.send(ones(4)[::2], 1), "contiguous"),
    ]:
        try:
            call()
        except (RuntimeError, ValueError) as error:
            assert message in str(error), error
        else:
            raise AssertionError(message)
    expect("broadcast", 1, peer=size)
    expect("send", 2, peer=1)


def callback(rank, size):
    """A call that Gloo's own thread makes for the job, as DDP's hooks do."""
    first = dist.all_reduce(ones(8), async_op=True).get_future()
    first.then(lambda _: dist.broadcast(ones(9), 0)).wait()
    expect("all_reduce", 8, reduce="sum")
    expect("broadcast", 9, peer=0)


def main(rank, size):
    ranks.connect(rank, size)
    expect("comm_init")
    if rank == 0:
        refusals(rank, size)
    for calls in (reductions, movements, messages, callback):
        calls(rank, size)
    dist.monitored_barrier()
    expect("monitored_barrier")

    pair = dist.new_group([1, 2], group_desc="pair")
    if rank > 0:
        expect("comm_init")
        dist.broadcast(ones(1), 2, pair)
        expect("broadcast", 1, peer=1)
    dist.barrier()
    expect("barrier")
    Path(f"expected-{rank}").write_text("".join(expected))


if __name__ == "__main__":
    ranks.start(main)
