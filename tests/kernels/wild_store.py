"""A kernel that writes 16 TiB below its input."""

import triton
import triton.language as tl


@triton.jit
def _store(x, offset):
    tl.store(x + offset, 1.0)


def launch(x):
    _store[(1,)](x, -(2**42))
