"""Files the builds of `torch.utils.cpp_extension` by content. PyTorch files them by name."""

from __future__ import annotations

import functools
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable

import torch

from ..linux import read_text
from ..software import reads
from . import build_cache, build_inputs, compilers

_METHOD = 1  # Raise it when an entry's files change their form.
_ARCH_VARIABLES = {"cuda": "TORCH_CUDA_ARCH_LIST", "rocm": "PYTORCH_ROCM_ARCH"}

symbols: set[str] = set()  # The names of the loaded extensions' kernels are among these.


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, (str, os.PathLike)) else list(value or ())


def _symbols_in(library: Path) -> str:
    """A kernel is registered by its name, which is therefore a string in the library."""
    words = set(re.findall(rb"(?<![\w$])[A-Za-z_][\w$]*(?=\0)", library.read_bytes()))
    return "\n".join(compilers.demangle(word.decode()) for word in words)


def _complaint(error: RuntimeError, workspace: Path, output: Path) -> str:
    """An error in a string of source is placed in the Python file that holds the string."""
    found = compilers.first_complaint(str(error).partition("': ")[2])
    if found.file.startswith(f"{output}/"):
        wrong = "".join(read_text(found.file).split("\n")[found.line - 1 : found.line]).strip()
        places = [
            (str(path), number)
            for path in workspace.rglob("*.py")
            for number, line in enumerate(read_text(str(path)).split("\n"), 1)
            if wrong in line
        ]
        if len(places) == 1:
            found = compilers.Complaint(*places[0], found.text)
    return str(found).replace(f"{output}/", "").replace(f"{workspace}/", "")


class Extensions:
    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._inherited = {name: os.getenv(name) for name in _ARCH_VARIABLES.values()}
        self._versions: dict[str, list[str]] = {}
        self._loaded: dict[str, Any] = {}
        self._failed: dict[str, Exception] = {}

    def take_over(self, module: Any) -> None:
        self._module = module
        module.load, module.load_inline = (
            self._cached(module.load),
            self._cached(module.load_inline),
        )

    def _cached(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def load(*arguments: Any, **keywords: Any) -> Any:
            given = dict(inspect.signature(original).bind(*arguments, **keywords).arguments)
            if given.get("is_standalone"):
                return original(**given)
            # With `verbose`, PyTorch leaves the compiler's words out of its error.
            given.pop("verbose", None)
            if folder := given.pop("build_directory", None):
                given["extra_include_paths"] = [*_listed(given.get("extra_include_paths")), folder]
            self._narrow_archs()
            key = self._key(given)
            if key not in self._loaded and key not in self._failed:
                try:
                    self._loaded[key] = self._load(original, given, key)
                except (compilers.CompileError, ImportError) as error:
                    self._failed[key] = error
            if key in self._failed:
                raise self._failed[key].with_traceback(None)
            return self._loaded[key]

        return load

    def _narrow_archs(self) -> None:
        """Images list many. A list that the user's code has set is left alone."""
        backend, arch = compilers.target()
        name = _ARCH_VARIABLES.get(backend)
        if name and os.getenv(name) == self._inherited[name]:
            dotted = rf"\b{arch[3:-1]}\.{arch[-1]}a?\b"
            listed = [arch] if backend == "rocm" else re.findall(dotted, os.getenv(name, ""))
            # Given none, PyTorch builds for the one GPU that it sees.
            os.environ[name] = ";".join(listed)

    def _key(self, given: dict[str, Any]) -> str:
        workspace, module = self._workspace, self._module
        inline = [name for name in given if name.endswith("_sources")]
        texts = [text.encode(errors="replace") for name in inline for text in _listed(given[name])]
        for path in _listed(given.get("sources")):
            reads.note_file(os.fspath(path))
            texts.append(Path(path).read_bytes())
        flags = repr([given[name] for name in sorted(given) if name.endswith("flags")])
        included = build_inputs.may_include(workspace, texts, flags)
        # Elsewhere, as in a string or for the linker, the workspace's path may end up in the build.
        searched = rf"""((?<!\\)'|-I|include *["<]){re.escape(str(workspace))}\b"""
        recipe = re.sub(searched, r"\1.", repr((os.getcwd(), sorted(given.items()), texts)))
        toolkits = (f"{module.CUDA_HOME}/bin/nvcc", f"{module.ROCM_HOME}/bin/hipcc")
        identity = compilers.identity(*os.getenv("CXX", "c++").split(), "gcc", *toolkits)
        software = (sys.version, torch.__version__, compilers.stamp(torch._C.__file__))
        linked = given.get("extra_ldflags")
        return build_inputs.digest(recipe, linked, included, identity, software, compilers.target())

    def _load(self, original: Callable[..., Any], given: dict[str, Any], key: str) -> Any:
        # A process holds one module of a name. PyTorch numbers the later ones like this.
        earlier = self._versions.setdefault(given["name"], [])
        name = f"{given['name']}_v{len(earlier)}" if earlier else given["name"]
        fresh = []

        def build(output: Path) -> list[str]:
            self._module.JIT_EXTENSION_VERSIONER.entries.pop(name, None)
            # PyTorch adds to the lists that it is given.
            copies = {k: list(v) if isinstance(v, list) else v for k, v in given.items()}
            try:
                fresh.append(original(**{**copies, "name": name}, build_directory=str(output)))
            except RuntimeError as error:
                if not str(error).startswith("Error building extension"):
                    raise
                raise compilers.CompileError(_complaint(error, self._workspace, output)) from error
            listing = subprocess.check_output(["ninja", "-t", "deps"], cwd=output)
            for path in output.glob("*.o"):
                path.unlink()
            (output / "symbols").write_text(_symbols_in(output / f"{name}.so"))
            read = re.findall(r"^ +(.+)", os.fsdecode(listing), re.MULTILINE)
            linked = [flag for flag in _listed(given.get("extra_ldflags")) if os.path.isfile(flag)]
            return [*(str(output / path) for path in read), *linked]

        entry = build_inputs.digest(_METHOD, key, name)
        with build_cache.built(self._workspace, entry, build) as output:
            earlier.append(key)
            symbols.update((output / "symbols").read_text().splitlines())
            if fresh:
                return fresh[0]
            is_module = given.get("is_python_module", True)
            return self._module._import_module_from_library(name, str(output), is_module)
