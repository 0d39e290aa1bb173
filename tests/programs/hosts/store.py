"""Serves a TCPStore at HOST on each of two ports, with each of PyTorch's two servers."""

import sys

from torch.distributed import TCPStore

stores = [
    TCPStore(sys.argv[1], port, is_master=True, use_libuv=use_libuv)
    for port, use_libuv in ((29500, True), (29501, False))
]
for store in stores:
    store.set("key", "the job's own")
print("serving", flush=True)

sys.stdin.read()
for store in stores:
    assert store.get("key") == b"the job's own"
