"""Makes calls that each recorder sees, and has PyTorch's recorder write its file."""

import ctypes
import os
import pickle
import sys
from pathlib import Path

import torch
import torch.distributed as dist


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_byte * 128),)


dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
for _ in range(9):
    dist.all_reduce(torch.ones(4))

simulator = ctypes.CDLL(sys.argv[1])
unique_id, comm = UniqueId(), ctypes.c_void_p()
assert simulator.ncclGetUniqueId(ctypes.byref(unique_id)) == 0
assert simulator.ncclCommInitRank(ctypes.byref(comm), 1, unique_id, 0) == 0

torch._C._distributed_c10d._dump_fr_trace_file(0)
written = Path(os.environ["TORCH_FR_DUMP_TEMP_FILE"] + "0").read_bytes()
print(len(pickle.loads(written)["entries"]), "entries")
dist.destroy_process_group()
