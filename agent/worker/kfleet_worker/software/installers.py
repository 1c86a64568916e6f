"""Whether a library is as pip, conda or dpkg left it, so that its package's version names it."""

from __future__ import annotations

import base64
import functools
import glob
import hashlib
import os
import re
import sys
from typing import Any

from ..linux import read_text
from . import packages

# A host in FIPS mode refuses MD5 without this.
_FOR_NO_SECRET: dict[str, Any] = {"usedforsecurity": False} if sys.version_info >= (3, 9) else {}
_RELEVANT = re.compile("torch|blas|blis|lapack|mkl|dnn|sleef|omp|openmp|nvidia|cuda|rocm|miopen")
_SYSTEM = re.compile(r"(/usr(/local)?)?/lib(64)?/|/usr/local/cuda[-/]|/opt/(rocm|intel|nvidia)[-/]")


def hash_file(path: str, algorithm: str = "sha256") -> bytes:
    hasher = hashlib.new(algorithm, **_FOR_NO_SECRET)
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            hasher.update(block)
    return hasher.digest()


@functools.lru_cache(maxsize=None)
def _manifests() -> dict[str, str]:
    """The texts in which installers list each file with its hash, by their paths."""
    patterns = [f"{glob.escape(folder)}/*.dist-info/RECORD" for folder in packages.search_path()]
    patterns += [
        f"{glob.escape(sys.base_prefix)}/conda-meta/*.json",
        "/var/lib/dpkg/info/*.md5sums",
    ]
    paths = [(path, pattern.index("/*")) for pattern in patterns for path in glob.glob(pattern)]
    return {path: read_text(path) for path, name in paths if _RELEVANT.search(path[name:])}


def _lists(manifest: str, text: str, path: str) -> bool:
    if manifest.endswith(".md5sums"):
        return f" {path[1:]}\n" in text
    tail = "/".join(path.split("/")[-2:])
    return f"{tail}," in text or f'{tail}"' in text


def _vouches(manifest: str, text: str, path: str) -> bool:
    is_dpkg = manifest.endswith(".md5sums")  # which gives no sizes
    # Hashing takes seconds for a GPU's libraries, so a file older than its manifest is spared.
    if os.path.getmtime(path) <= os.path.getmtime(manifest):
        if is_dpkg or re.search(rf"[, ]{os.path.getsize(path)}\b", text):
            return True
    digest = hash_file(path, "md5" if is_dpkg else "sha256")
    return digest.hex() in text or base64.urlsafe_b64encode(digest).decode().rstrip("=") in text


def is_intact(path: str) -> bool | None:
    """For a path without links. None if no installer lists it."""
    claims = [(name, text) for name, text in _manifests().items() if _lists(name, text, path)]
    return any(_vouches(name, text, path) for name, text in claims) if claims else None


def is_their_place(path: str) -> bool:
    """Whether installers put their files there."""
    prefixes = [os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)]
    own = tuple(
        f"{prefix}/{name}/" for prefix in prefixes for name in ("lib", "include", "targets")
    )
    return bool(_SYSTEM.match(path)) or path.startswith(own) or packages.is_installed(path)
