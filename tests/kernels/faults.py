"""One kernel, which on request harms its process or its device."""

import ctypes
import itertools
import os
import resource
import time

import torch

_calls = itertools.count(1)


def segfault(x):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def late_segfault(x):
    if next(_calls) == 6:  # by now the runs are timed
        segfault(x)


def exits(x):
    os._exit(0)


def hangs(x):
    time.sleep(600)


def breaks_torch(x):
    torch.add = None


def changes_default_dtype(x):
    torch.set_default_dtype(torch.float64)


def illegal_address(x):
    import wild_store  # it needs Triton

    wild_store.launch(x)


def device_assert(x):
    x[torch.full((1,), 10**6, device=x.device)].clone()


def spins(x):
    torch.cuda._sleep(2**62)


def add_one(x, fault=None):
    if fault:
        fault(x)
    return torch.add(x, torch.ones(x.shape, device=x.device))
