"""The installed packages and compilers, whose versions are in the environment of own code.

Needs no PyTorch. Installing or upgrading a package changes the folder that holds it.
"""

from __future__ import annotations

import hashlib
import os
import re
import site
import subprocess
import sys
from typing import Any

from ..channel import Json
from ..linux import read_text

PYTORCH = ("torch", "triton", "functorch", "torchgen")  # every environment names their versions

_METADATA = {".dist-info": "METADATA", ".egg-info": "PKG-INFO", ".egg": "EGG-INFO/PKG-INFO"}
_OURS = os.path.abspath(f"{__file__}/../../..")


def is_site_folder(folder: str) -> bool:
    return os.path.basename(folder) in ("site-packages", "dist-packages")


def _metadata_files(folder: str) -> list[str]:
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    files = []
    for name in names:
        path, inner = os.path.join(folder, name), _METADATA.get(os.path.splitext(name)[1])
        if inner:
            files.append(os.path.join(path, inner) if os.path.isdir(path) else path)
    return files


def _name_and_version(path: str) -> str:
    fields = re.findall(r"^(?:Name|Version): *(.*?)\s*$", read_text(path), re.MULTILINE)
    folder = os.path.dirname(path)
    return (" ".join(fields[:2]) or os.path.basename(folder)) + _own_build(folder)


def _own_build(metadata: str) -> str:
    """The files' hashes, if pip took the package from a folder or a URL and not from an index.

    Such a package is built again and again under one version.
    """
    if not os.path.exists(f"{metadata}/direct_url.json"):
        return ""
    if read_text(f"{metadata}/INSTALLER").strip() == "conda":  # Its builders leave that file in.
        return ""
    lines = read_text(f"{metadata}/RECORD").splitlines()
    return "".join(sorted(line for line in lines if not re.search(r"^\.\./|-info/|,,$", line)))


def search_path() -> list[str]:
    return list(dict.fromkeys(each for each in map(os.path.abspath, sys.path) if each != _OURS))


def _has_wheels(folder: str) -> bool:
    """As after `pip install --target`. A source tree has no .dist-info, and changes freely."""
    return any(".dist-info/" in path for path in _metadata_files(folder))


def installed(folders: list[str]) -> list[str]:
    return [folder for folder in folders if is_site_folder(folder) or _has_wheels(folder)]


FIRST_PATH = search_path()  # before any import adds to it
_FIRST_INSTALLED = installed(FIRST_PATH)


def is_installed(path: str) -> bool:
    if any(map(is_site_folder, path.split("/"))):
        return True
    return any(path.startswith(f"{os.path.realpath(folder)}/") for folder in _FIRST_INSTALLED)


def is_standard(path: str) -> bool:
    """Whether it comes with Python or with kfleet."""
    homes = (
        f"{os.path.dirname(os.__file__)}/",
        f"{sys.base_exec_prefix}/lib64/python",
        f"{os.path.realpath(_OURS)}/",
        f"{_OURS}/",
    )
    return f"{path}/".startswith(homes) and not any(map(is_site_folder, path.split("/")))


def is_loose(origin: str) -> bool:
    """Whether a module can change without a new version: it is on PYTHONPATH, or editable."""
    return not is_standard(origin) and not is_installed(os.path.realpath(origin))


def origin_of(spec: Any) -> str | None:
    """The package's folder, or the module's file."""
    places = list(getattr(spec, "submodule_search_locations", None) or ())
    if places:
        return str(places[0])
    return spec.origin if spec and spec.has_location else None


def find(name: str) -> str | None:
    """The origin of a top-level module. What compilers generate and load by path has none."""
    if "." in name:
        return None
    spec = getattr(sys.modules.get(name), "__dict__", {}).get("__spec__")
    if hasattr(spec, "_initializing"):  # it was imported, perhaps from a path that has since gone
        return origin_of(spec)
    finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
    return origin_of(next(filter(None, (each.find_spec(name, None) for each in finders)), None))


def digest(folders: list[str]) -> str:
    """In the order of the path, which decides between two versions of one package."""
    files = [path for folder in installed(folders) for path in _metadata_files(folder)]
    text = "\n".join(map(_name_and_version, files))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def _version(program: str) -> bytes:
    try:
        return subprocess.run([program, "--version"], capture_output=True).stdout
    except OSError:
        return b""


def listing(compilers: list[str]) -> Json:
    folders = search_path()
    watch = installed(folders)
    watch += [path for each in watch if not is_site_folder(each) for path in _metadata_files(each)]
    if site.ENABLE_USER_SITE:  # it joins the path once it exists
        watch.append(site.getusersitepackages())
    versions = b"".join(dict.fromkeys(map(_version, compilers)))
    return {
        "digest": digest(folders),
        "compilers": hashlib.sha256(versions).hexdigest()[:12] if versions else None,
        "watch": list(dict.fromkeys(watch)),
    }


def files_in(path: str, suffixes: tuple[str, ...] = ("",)) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    found = [f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names]
    return sorted(each for each in found if each.endswith(suffixes))
