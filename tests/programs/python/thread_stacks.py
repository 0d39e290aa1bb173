"""Parks threads at known stacks, noted under their ids, and waits for its input to close.

With `churn`, other threads start and end meanwhile, in code that is made and freed each time.
With `gil`, the main thread waits with the GIL held.
"""

import _thread
import ctypes
import os
import sys
import threading
import time
from threading import get_native_id

import nccl
from nccl import note

BRIEF = """
def outer(ended):
    for _ in range(3):
        middle()
    ended.release()
def middle():
    inner()
def inner():
    sleep(0.0002)
"""
PARKED = 6

arrivals = threading.Semaphore(0)
never_released = threading.Lock()
never_released.acquire()


def arrive(_):
    arrivals.release()


def park(depth):
    if depth:
        return park(depth - 1)
    return arrive(note(get_native_id())) or never_released.acquire()


def sleep_in_a_generator():
    yield arrive(note(get_native_id())) or time.sleep(3600)


def churn():
    ended = threading.Semaphore(8)
    while ended.acquire():
        scope = {"sleep": time.sleep}
        exec(compile(BRIEF, "brief.py", "exec"), scope)  # noqa: S102
        _thread.start_new_thread(scope.pop("outer"), (ended,))


def start(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def announce(_):
    nccl.save_notes()
    os.write(1, b"waiting\n")


nccl.join()
nccl.all_reduce()
start(list, sleep_in_a_generator())
for number in range(1, PARKED):
    start(park, 10 * number)
for _ in range(PARKED):
    arrivals.acquire()
if sys.argv[1] == "churn":
    start(churn)
libc = ctypes.PyDLL(None) if sys.argv[1] == "gil" else ctypes.CDLL(None)
announce(note(get_native_id())) or libc.getchar()
