"""The worker's use of the host's memory."""

from __future__ import annotations

import re
import resource
from pathlib import PurePosixPath

from .linux import libc, read_text

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_SHARE_OF_FREE = 0.8


def _statm(field: int) -> int:
    return int(read_text("/proc/self/statm").split()[field]) * resource.getpagesize()


def resident_bytes() -> int:
    return _statm(1)


def fix_allocator() -> None:
    """glibc adapts these to past frees, so whether an op pays for page faults would vary."""
    if hasattr(libc, "mallopt"):
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def trim() -> None:
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)


def _number(path: str, pattern: str) -> int | None:
    match = re.search(pattern, read_text(path), re.MULTILINE)
    return int(match[1]) if match else None


def _cgroup_room() -> list[int]:
    """Bytes left under each memory limit above this process."""
    room = []
    for line in read_text("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            root, limit_file, used_key = "/sys/fs/cgroup", "memory.max", "anon"
        elif "memory" in controllers.split(","):
            root, limit_file = "/sys/fs/cgroup/memory", "memory.limit_in_bytes"
            used_key = "total_rss"
        else:
            continue
        for folder in (path, *PurePosixPath(path).parents):
            limit = _number(f"{root}{folder}/{limit_file}", r"^(\d+)")
            if limit is not None:
                used = _number(f"{root}{folder}/memory.stat", rf"^{used_key} (\d+)")
                room.append(limit - (used or 0))
    return room


def cap_to_free_memory() -> None:
    """Makes an allocation fail where it would otherwise wake the kernel's OOM killer."""
    free_kib = _number("/proc/meminfo", r"^MemAvailable:\s+(\d+)")
    if free_kib is None:
        return
    free = max(0, min([free_kib << 10, *_cgroup_room()]))
    cap = _statm(5) + int(free * _SHARE_OF_FREE)
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if hard != resource.RLIM_INFINITY:
        cap = min(cap, hard)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))
