"""Ends while daemon threads are in native code that goes on making calls."""

import ctypes
import sys
import threading

caller, library = map(ctypes.CDLL, sys.argv[1:])
threads_calling = ctypes.c_int.in_dll(caller, "threads_calling")


def call_for_good(depth):
    if depth:
        return call_for_good(depth - 1)
    return caller.call_for_good(library.ncclAllReduce)


for _ in range(2):
    threading.Thread(target=call_for_good, args=(100,), daemon=True).start()
while threads_calling.value < 2:
    pass
print("done")
