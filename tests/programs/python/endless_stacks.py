"""Calls from more stacks than a ring can describe, and then from its first one again."""

import nccl

nccl.join()
for number in [*[0] * 100, *range(9000), 0]:
    source = "nccl.library.ncclAllReduce(*nccl.arguments(1))"
    exec(compile(source, f"made-{number}.py", "exec"))  # noqa: S102
assert nccl.runtime.cudaStreamSynchronize(None) == 0
print("done")
