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

from ..channel import Json
from ..errors import BadInput, first_line, suggestion
from ..software import packages

_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")

_folder: Path | None = None
_loaded: set[str] = set()


def enter(question: Json) -> None:
    """Imports nothing yet, so that a baseline can run before the user's code changes anything."""
    global _folder
    _folder = Path(question["folder"]).resolve()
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
    if not _is_ours(packages.origin_of(getattr(module, "__spec__", None))):
        raise BadInput(f"Python already has a module called {name}; rename yours")
    return module


def load_operators() -> None:
    """For an expression that names `torch.ops`, to which a lone file may add."""
    files = list(_folder.glob("*.py")) if _folder else []
    if len(files) == 1 and files[0].stem.isidentifier():
        load(files[0].stem)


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
