"""Imports the user's own modules, and finds their part in a failure.

The import system belongs to the process, and so does this: a worker ends after such a job.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any

from . import packages
from .channel import Json
from .errors import BadInput, first_line, suggestion

_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")
_IN_EVERY_ENVIRONMENT = ("torch", "triton", "functorch", "torchgen")

_folder: Path | None = None
_tool_version = ""  # of the job's environment; it ends with the digest of its packages
_search_path: list[str] = []
_earlier_modules: set[str] = set()
_loaded: set[str] = set()


def enter(question: Json) -> None:
    """Imports nothing yet, so that a baseline can run before the user's code changes anything."""
    global _folder, _tool_version
    _folder = Path(question["folder"]).resolve()
    _tool_version = question.get("tool_version") or ""
    _search_path.extend(packages.search_path())
    _earlier_modules.update(sys.modules)
    os.chdir(_folder)
    # PyTorch files a build under its name alone, so two users' builds must not meet.
    os.environ["TORCH_EXTENSIONS_DIR"] = str(_folder / ".kfleet/extensions")
    # Triton files its builds by content, and fails if it cannot; a service's home is read-only.
    if not os.access(os.getenv("TRITON_HOME") or os.path.expanduser("~"), os.W_OK):
        os.environ.setdefault("TRITON_CACHE_DIR", str(_folder / ".kfleet/triton"))


def is_loaded() -> bool:
    return bool(_loaded)


def has_module(name: str) -> bool:
    return bool(_folder and importlib.machinery.PathFinder.find_spec(name, [str(_folder)]))


def _is_ours(path: str | None) -> bool:
    return bool(_folder and path and path.startswith(f"{_folder}/"))


def _origin(spec: Any) -> str | None:
    """The package's folder, or the module's file."""
    places = list(getattr(spec, "submodule_search_locations", None) or ())
    if places:
        return str(places[0])
    return spec.origin if spec and spec.has_location else None


def _refuse_utf16(folder: Path) -> None:
    for path in sorted(folder.rglob("*.py")):
        if path.is_file() and path.read_bytes().startswith(_BYTE_ORDER_MARKS):
            raise BadInput(f"{path.relative_to(folder)} is UTF-16 or UTF-32; save it as UTF-8")


def load(name: str) -> Any:
    assert _folder
    if not _loaded:
        sys.path.insert(0, str(_folder))
    _loaded.add(name)
    try:
        module = importlib.import_module(name)
    except (SyntaxError, ValueError) as error:
        if re.search("null bytes|decode|Non-UTF-8", str(error)):
            _refuse_utf16(_folder)
        raise
    if not _is_ours(_origin(getattr(module, "__spec__", None))):
        raise BadInput(f"Python already has a module called {name}; rename yours")
    return module


def load_operators() -> None:
    """For an expression that names `torch.ops`, to which a lone file may add."""
    files = list(_folder.glob("*.py")) if _folder else []
    if len(files) == 1 and files[0].stem.isidentifier():
        load(files[0].stem)


def _is_versioned(name: str, origin: str) -> bool:
    if _is_ours(origin) or name in _IN_EVERY_ENVIRONMENT:
        return True
    parents = [str(parent) for parent in Path(origin).parents]
    sites = [parent for parent in parents if packages.is_site_folder(parent)]
    if sites:
        return sites[0] in _search_path
    if os.path.dirname(os.__file__) in parents:
        return True
    # The agent does not watch a folder that had no packages when it looked.
    return (
        parents[0] in _search_path
        and packages.has_wheels(parents[0])
        and packages.digest(_search_path) in _tool_version
    )


def _unversioned_imports() -> list[str]:
    """Where modules came from that can change unseen: PYTHONPATH, or an editable install."""
    found = []
    for name in sorted(set(sys.modules) - _earlier_modules) if _loaded else ():
        if "." in name:
            continue
        # Found again, to pass over what compilers have generated and loaded by path.
        finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
        origin = _origin(next(filter(None, (f.find_spec(name, None) for f in finders)), None))
        if origin and not _is_versioned(name, origin):
            found.append(origin)
    return found


def flag_unversioned_imports(reply: Json) -> Json:
    """A disturbed result is not served again."""
    if found := _unversioned_imports():
        print(f"kfleet: send these with --with, to have the result cached: {', '.join(found)}")
        reply.update(disturbed=True, flags=[*reply.get("flags", ()), "unversioned_import"])
    return reply


def _in_triton_source(error: BaseException) -> tuple[str, int, str] | None:
    """Triton's compiler counts lines from the start of the kernel, and names no file."""
    while hasattr(error.__cause__, "src"):
        error = error.__cause__ or error
    source, node = getattr(error, "src", None), getattr(error, "node", None)
    if not _folder or not isinstance(source, str) or not hasattr(node, "lineno"):
        return None
    heading = source.strip().partition("\n")[0]
    reason = getattr(error, "error_message", None) or (error.__cause__ and str(error.__cause__))
    for path in sorted(_folder.rglob("*.py")):
        lines = [line.strip() for line in path.read_text(errors="replace").splitlines()]
        if heading in lines:
            text = " ".join(str(reason or type(error).__name__).split())[:600]
            return str(path), lines.index(heading) + getattr(node, "lineno", 1), text
    return None


def _missing_function(error: BaseException) -> str | None:
    match = re.match(r"module '([\w.]+)' has no attribute '(\w+)'", str(error))
    if not isinstance(error, AttributeError) or not match:
        return None
    owner, name = match.groups()
    if owner.partition(".")[0] not in _loaded:
        return None
    return f"{owner} has no '{name}'{suggestion(name, dir(sys.modules.get(owner)))}"


def _locate(error: BaseException, text: str) -> str:
    """`text`, after the last file and line of the user's own that the error passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [(frame.filename, frame.lineno) for frame in frames]
    text = _missing_function(error) or text
    if isinstance(error, SyntaxError) and _is_ours(error.filename):
        places.append((str(error.filename), error.lineno))
        text = f"{type(error).__name__}: {error.msg}"
    elif in_kernel := _in_triton_source(error):
        places.append(in_kernel[:2])
        text = f"Triton cannot compile this: {in_kernel[2]}"
    elif isinstance(error, ModuleNotFoundError) and _loaded:
        text = f"{first_line(error)}; install it for {sys.executable}, or send it with --with"
    ours = [place for place in places if _is_ours(place[0])]
    return f"{os.path.relpath(ours[-1][0], _folder)}:{ours[-1][1]}: {text}" if ours else text


def explain(error: BaseException, reply: Json) -> Json:
    """Adds to a failure's reply where it arose."""
    reply["error"] = _locate(error, reply["error"])
    if vars(error).get("in_baseline"):
        reply["error"] = f"--against: {reply['error']}"
    return reply
