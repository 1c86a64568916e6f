"""Notices what a job reads that is in neither its request nor its environment.

Nothing would tell when that changes, so such a result is not served again.
"""

from __future__ import annotations

import functools
import os
import re
import sys
from collections import defaultdict
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from ..channel import Json
from . import installers, packages

_EVENTS = frozenset(("open", "os.listdir", "os.scandir", "ctypes.dlopen", "tempfile.mkdtemp"))
# What these read is their own affair: caches, sources and the system's tools.
_TOOLING = re.compile(
    r"(torch\._(dynamo|inductor|functorch)|triton|linecache|tempfile|kfleet_worker)\b"
)
_SYSTEM = ("/proc/", "/sys/", "/etc/", "/usr/include/", "/usr/share/zoneinfo/")
_IMPORT = re.compile(r"""(?:__import__|import_module)\(['"](\w+)""")
_NAMED = 10

_by_workspace: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))


class _Job:
    def __init__(self, texts: list[str], folder: str | None, tool_version: str) -> None:
        self.texts = texts
        self.folder = os.path.realpath(folder) + "/" if folder else None
        self.tool_version = tool_version  # for own code, it holds the packages' digest
        # The user's code stays loaded, and keeps what it read for an earlier job.
        self.made, self.files = _by_workspace[self.folder] if self.folder else (set(), set())

    def sent(self, path: str) -> bool:
        return bool(self.folder and f"{path}/".startswith(self.folder))


_job: _Job | None = None
_known_modules: set[str] = set()
_search_path: list[str] = []


def _called_through(job: _Job) -> set[str] | None:
    """The packages between the job's own code and this call. None if that code did not ask."""
    through: set[str] = set()
    frame: FrameType | None = sys._getframe(2)
    while frame:
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__") or ""
        if file == "<expression>" or job.sent(file):
            return through
        if frame.f_code.co_name == "_find_and_load" or (
            _TOOLING.match(module) and module != __name__
        ):
            return None
        through.add(module.partition(".")[0])
        frame = frame.f_back
    return None


def _is_a_cache(path: str, through: set[str]) -> bool:
    """Libraries that compile kernels keep them in a folder of their own name."""
    home = os.path.expanduser("~")
    caches = os.getenv("XDG_CACHE_HOME") or f"{home}/.cache"
    names = [f"{name}_extensions" if name == "torch" else name for name in through]
    folders = [folder for name in names for folder in (f"{caches}/{name}", f"{home}/.{name}")]
    return f"{path}/".startswith(tuple(f"{os.path.realpath(folder)}/" for folder in folders))


def _is_data(job: _Job, path: str, through: set[str]) -> bool:
    if job.sent(path) or not job.made.isdisjoint((path, *map(str, Path(path).parents))):
        return False
    if path.startswith(_SYSTEM) or os.path.dirname(path) == "/dev":
        return False
    software = installers.is_their_place(path) or packages.is_standard(path)
    return not (software or _is_a_cache(path, through))


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    job, name = _job, arguments[0]
    if job is None or not isinstance(name, (str, bytes, os.PathLike)):
        return
    name = os.fsdecode(name)
    through = _called_through(job)
    if "\0" in name or (event == "ctypes.dlopen" and "/" not in name):
        return
    flags = arguments[2] if event == "open" else 0
    if event == "tempfile.mkdtemp" or flags & (os.O_TRUNC | os.O_EXCL):
        job.made.add(os.path.realpath(name))
    elif through is not None and not flags & os.O_WRONLY:
        if _is_data(job, os.path.realpath(name), through):
            job.files.add(os.path.abspath(name))


def note_file(path: str) -> None:
    """For a file that the worker reads on the job's behalf."""
    if _job and _is_data(_job, os.path.realpath(path), set()):
        _job.files.add(os.path.abspath(path))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS:
        _note(event, arguments)


def _report_reads_of(owner: Any, name: str) -> None:
    read = getattr(owner, name)

    @functools.wraps(read)
    def reporting(*arguments: Any, **keywords: Any) -> Any:
        _note("open", (next(iter((*arguments, *keywords.values())), None), "r", os.O_RDONLY))
        return read(*arguments, **keywords)

    setattr(owner, name, staticmethod(reporting) if isinstance(owner, type) else reporting)


@functools.lru_cache(maxsize=None)
def _listen() -> None:
    sys.addaudithook(_audit)
    # These open their files in C++. safetensors uses the last.
    for owner, name in (
        (torch.jit, "load"),
        (torch, "from_file"),
        (torch.UntypedStorage, "from_file"),
    ):
        _report_reads_of(owner, name)


def begin(question: Json) -> None:
    global _job
    if not _known_modules:
        _known_modules.update(sys.modules)
        _search_path.extend(packages.search_path())
    trace = question["trace"]
    texts = [part.get("expression") or "" for part in (trace, *(trace.get("lets") or ()))]
    texts.append(trace.get("against") or "")
    _job = _Job(texts, question.get("folder"), question.get("tool_version") or "")
    # A path needs a string, and a sweep of plain ops is spared the hook.
    if _job.folder or any("'" in text or '"' in text for text in texts):
        _listen()


def _is_versioned(job: _Job, name: str, origin: str) -> bool:
    if job.sent(origin) or name in packages.PYTORCH or packages.is_standard(origin):
        return True
    if packages.is_loose(origin):
        return name.startswith("_remote_module_")  # PyTorch generates these
    if not job.folder:  # only own code has the packages' versions in its environment
        return not any(re.search(rf"['\"]{re.escape(name)}\b", text) for text in job.texts)
    parents = [str(parent) for parent in Path(origin).parents]
    if sites := [parent for parent in parents if packages.is_site_folder(parent)]:
        return sites[0] in _search_path
    # The agent does not watch a folder that had no packages when it looked.
    return parents[0] in _search_path and packages.digest(_search_path) in job.tool_version


def _unversioned_imports(job: _Job) -> list[str]:
    # PyTorch has already imported some packages that an expression may name, such as NumPy.
    named = {name for text in job.texts for name in _IMPORT.findall(text)}
    if len(sys.modules) == len(_known_modules) and not named:
        return []
    new = sorted(sys.modules.keys() - _known_modules | named & sys.modules.keys())
    _known_modules.clear()
    _known_modules.update(sys.modules)
    origins = {name: packages.find(name) for name in new}
    return [path for name, path in origins.items() if path and not _is_versioned(job, name, path)]


def conclude(reply: Json) -> Json:
    """Marks the reply of the job that has just run, whether it failed or not."""
    global _job
    job, _job = _job, None
    if job is None:
        return reply
    imports = _unversioned_imports(job)
    if imports:
        reply["retire"] = True  # the next job would find them imported
    for flag, paths in (("unversioned_import", imports), ("unwatched_file", sorted(job.files))):
        if paths and reply["status"] == "ok":
            named = ", ".join(paths[:_NAMED])
            print(f"kfleet: send these with --with, to have the result cached: {named}")
            reply.update(disturbed=True, flags=[*reply.get("flags", ()), flag])
    return reply
