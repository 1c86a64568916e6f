"""Which files a build depends on. A workspace's count by content, and never by where it is."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path
from typing import Iterable

from . import compilers

_NAMED = re.compile(rb'(?:include|embed|incbin)\w*[\s(\\]*["<]([^">\n\\]+)')
_COMPUTED = re.compile(rb"(?:#\s*include\s|__has_include\s*\()\s*[A-Za-z_]")


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def files_of(workspace: Path) -> list[Path]:
    found = []
    for folder, inner, names in os.walk(workspace):
        inner[:] = set(inner) - {".kfleet", "__pycache__"}
        found += [Path(folder, name) for name in names]
    return sorted(filter(Path.is_file, found))


def contents(workspace: Path, files: Iterable[Path]) -> list[tuple[str, str]]:
    return [
        (os.path.relpath(path, workspace), hashlib.sha256(path.read_bytes()).hexdigest())
        for path in sorted(files)
    ]


def may_include(workspace: Path, texts: list[bytes], flags: str) -> list[tuple[str, str]]:
    """The contents of each file whose name the sources or the flags use, in whichever folder."""
    others = set(files_of(workspace))
    found = {
        path
        for path in others
        if path.name in flags or re.sub(r"^lib(.+)\.(a|so)$", r"-l\1", path.name) in flags
    }
    unread = [*texts, *(path.read_bytes() for path in found)]
    while unread:
        text = unread.pop()
        others -= found
        names = {os.path.basename(os.fsdecode(name)) for name in _NAMED.findall(text)}
        anything = _COMPUTED.search(text)
        new = [each for each in others if each.name in names or (anything and each.suffix != ".py")]
        found.update(new)
        unread += [path.read_bytes() for path in new]
    return contents(workspace, found)


def as_read(workspace: Path, output: Path, paths: Iterable[str]) -> list[str]:
    """What a compiler says that it read: bare names within the workspace, and paths outside it."""
    whole = {os.path.abspath(workspace / path) for path in paths}
    return sorted(
        os.path.basename(path) if path.startswith(f"{workspace}/") else path
        for path in whole
        if not path.startswith(f"{output}/")
    )


def fingerprint(workspace: Path, read: list[str]) -> str:
    """A workspace's file counts if it is named like any of `read`, since it may hide that one."""
    names = set(map(os.path.basename, read))
    inside = contents(workspace, (path for path in files_of(workspace) if path.name in names))
    return digest(inside, [compilers.stamp(path) for path in read if os.path.isabs(path)])
