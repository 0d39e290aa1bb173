"""The simulator's NCCL through ctypes, and notes of the stacks that `traceback` sees."""

import ctypes
import json
import os
import sys
import traceback

FLOAT, SUM = 7, 0
FOLDER = os.environ["SIMULATOR"]


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_byte * 128),)


library = ctypes.CDLL(f"{FOLDER}/libnccl.so.2")
with_the_gil = ctypes.PyDLL(f"{FOLDER}/libnccl.so.2")
runtime = ctypes.CDLL(f"{FOLDER}/libcudart.so.13")
comm = ctypes.c_void_p()
buffer = (ctypes.c_float * 65536)()
noted = {}


def unique_id():
    made = UniqueId()
    assert library.ncclGetUniqueId(ctypes.byref(made)) == 0
    return made


def join(shared_id=None, ranks=1, rank=0):
    shared_id = shared_id or unique_id()
    assert library.ncclCommInitRank(ctypes.byref(comm), ranks, shared_id, rank) == 0


def arguments(count):
    return buffer, buffer, ctypes.c_size_t(count), FLOAT, SUM, comm, None


def all_reduce(count=1):
    assert library.ncclAllReduce(*arguments(count)) == 0
    assert runtime.cudaStreamSynchronize(None) == 0


def note(key):
    """Notes the caller's stack, innermost first."""
    frames = traceback.walk_stack(sys._getframe(1))
    noted[key] = [(f.f_code.co_name, f.f_code.co_filename, line) for f, line in frames]
    return key


def save_notes():
    with open("expected.json", "w") as file:
        json.dump(noted, file)
