"""Prints what NVIDIA's own library answers through ctypes, as vLLM calls it."""

import ctypes
import sys


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_byte * 128),)


nccl = ctypes.CDLL(sys.argv[1])
unique_id, comm, version = UniqueId(), ctypes.c_void_p(), ctypes.c_int()
size = ctypes.c_size_t

print(nccl.ncclGetVersion(ctypes.byref(version)), version.value)
print(nccl.ncclGetUniqueId(ctypes.byref(unique_id)))
print(nccl.ncclCommInitRank(ctypes.byref(comm), 1, unique_id, 5))
print(nccl.ncclGroupEnd())
print(nccl.ncclBcast(None, size(3), 2, 0, None, None))
print(nccl.ncclAllGatherConfig(None, None, size(5), 6, None, None, None))
print(nccl.ncclAllReduce(None, None, size(4), 7, 0, None, None))
print(nccl.ncclCommInitRank(ctypes.byref(comm), 1, unique_id, 0))
print(hasattr(nccl, "MPI_Init"), hasattr(ctypes.CDLL(None), "ncclAllReduce"))
