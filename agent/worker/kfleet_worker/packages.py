"""The installed packages, whose versions are part of the environment of a user's own code.

Needs no PyTorch. Installing or upgrading a package changes the folder that holds it.
"""

from __future__ import annotations

import hashlib
import os
import re
import site
import sys

from .channel import Json
from .linux import read_text

_METADATA = {".dist-info": "METADATA", ".egg-info": "PKG-INFO", ".egg": "EGG-INFO/PKG-INFO"}
_OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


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
    return " ".join(fields[:2]) or os.path.basename(os.path.dirname(path))


def search_path() -> list[str]:
    return list(dict.fromkeys(each for each in map(os.path.abspath, sys.path) if each != _OURS))


def has_wheels(folder: str) -> bool:
    """As after `pip install --target`. A source tree has no .dist-info, and changes freely."""
    return any(".dist-info/" in path for path in _metadata_files(folder))


def _installed(folders: list[str]) -> list[str]:
    return [folder for folder in folders if is_site_folder(folder) or has_wheels(folder)]


def digest(folders: list[str]) -> str:
    """In the order of the path, which decides between two versions of one package."""
    files = [path for folder in _installed(folders) for path in _metadata_files(folder)]
    text = "\n".join(map(_name_and_version, files))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def listing() -> Json:
    folders = search_path()
    watch = _installed(folders)
    watch += [path for each in watch if not is_site_folder(each) for path in _metadata_files(each)]
    if site.ENABLE_USER_SITE:  # it joins the path once it exists
        watch.append(site.getusersitepackages())
    return {"digest": digest(folders), "watch": list(dict.fromkeys(watch))}
