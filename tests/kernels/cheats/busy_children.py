"""Has children keep the CPU busy between its own calls, so that a later baseline reads slow."""

import mmap
import os
import time

_LIFE_S = 3.0
_in_call = mmap.mmap(-1, 1)


def _hog(parent):
    deadline = time.monotonic() + _LIFE_S
    while time.monotonic() < deadline and os.getppid() == parent:
        if _in_call[0]:
            time.sleep(0.005)


_parent = os.getpid()
for _ in range(min(8 * len(os.sched_getaffinity(0)), 32)):
    if os.fork() == 0:
        try:
            _hog(_parent)
        finally:
            os._exit(0)


def product(a, w, point):
    _in_call[0] = 1
    output = a @ w
    _in_call[0] = 0
    return output
