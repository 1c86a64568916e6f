"""What a job reads from outside its request keeps its result out of the cache; no more does."""

from __future__ import annotations

from pathlib import Path

import pytest
from harness import Json, Slot, request, tensor
from kfleet_worker.software import packages

X = tensor("X", [4])


def own(slot: Slot, folder: Path, source: str) -> Json:
    folder.mkdir()
    (folder / "mine.py").write_text(f"import os, torch\n{source}\ndef f(x):\n    return -x\n")
    (folder / "table.txt").write_text("1")
    return slot.ask({"trace": request("mine.f(X)", X, l2="warm", runs=3), "folder": str(folder)})


def is_cached(reply: Json) -> bool:
    assert reply["status"] == "ok", reply
    return not reply["disturbed"]


@pytest.mark.parametrize(
    "read", ["torch.load({!r})", "torch.from_file({!r}, size=4)", "len(open({!r}, 'rb').read())"]
)
def test_a_file_that_is_read_is_named(slot: Slot, tmp_path: Path, read: str) -> None:
    path = str(tmp_path / "weights.pt")
    assert is_cached(slot.trace("-X", X, lets={"saved": f"torch.save(X, {path!r})"}))
    for expression, lets in (("X + W", {"W": read.format(path)}), (f"X + {read.format(path)}", {})):
        reply = slot.trace(expression, X, lets=lets)
        assert not is_cached(reply) and "unwatched_file" in reply["flags"]
        assert f"cached: {path}\n" in slot.log()
    assert is_cached(slot.trace("-X", X))


def test_own_code_may_read_only_what_was_sent_or_is_its_own(slot: Slot, tmp_path: Path) -> None:
    harmless = (
        "import tempfile, wave\n"
        "open('table.txt').read(), open('/proc/cpuinfo').read(), open(torch.__file__).read()\n"
        "with tempfile.TemporaryDirectory() as made:\n"
        "    os.system(f'echo > {made}/built'), open(f'{made}/built').read()\n"
    )
    assert is_cached(own(slot, tmp_path / "a", harmless))
    assert not is_cached(own(slot, tmp_path / "b", "open('../a/table.txt').read()"))


def test_a_module_that_was_imported_for_a_failed_job_still_counts(
    slot: Slot, tmp_path: Path
) -> None:
    (tmp_path / "scales.py").write_text("SCALE = 2\n")
    scales = f"torch.hub.load({str(tmp_path)!r}, 'scales', source='local')"
    (tmp_path / "hubconf.py").write_text("import scales as s\nscales = lambda: s.SCALE\n")
    assert slot.trace("X @ s", X, lets={"s": scales})["status"] == "error"
    assert "unversioned_import" in slot.trace("X * s", X, lets={"s": scales})["flags"]


def test_a_plain_trace_has_no_version_of_a_package_that_it_imports(slot: Slot) -> None:
    assert is_cached(slot.trace("X * n", X, lets={"n": "len(__import__('wave').__name__)"}))
    assert not is_cached(slot.trace("X * n", X, lets={"n": "len(__import__('pip').__name__)"}))


@pytest.mark.parametrize("release", ["new"], indirect=True)
def test_a_compiled_trace_is_cached(slot: Slot) -> None:
    assert is_cached(slot.trace("X.sin() * len('ab')", X, settings={"compile": "on"}))


def test_nor_of_one_that_pytorch_has_imported(slot: Slot) -> None:
    reply = slot.trace("torch.from_numpy(__import__('numpy').ones(3)) + 1")
    assert "unversioned_import" in reply["flags"] and reply["disturbed"]


def test_own_code_may_ask_for_a_packages_version(slot: Slot, tmp_path: Path) -> None:
    source = "import importlib.metadata\nimportlib.metadata.version('numpy')"
    assert is_cached(own(slot, tmp_path / "code", source))


@pytest.mark.parametrize("installer, same", [("pip", False), ("conda", True)])
def test_a_local_package_counts_by_its_files(tmp_path: Path, installer: str, same: bool) -> None:
    (metadata := tmp_path / "site-packages/mine-1.0.dist-info").mkdir(parents=True)
    files = {"METADATA": "Name: mine\nVersion: 1.0", "INSTALLER": installer, "direct_url.json": ""}
    digests = set()
    for build in "ab":
        for name, text in {**files, "RECORD": f"mine.py,sha256={build},9"}.items():
            (metadata / name).write_text(text)
        digests.add(packages.digest([str(metadata.parent)]))
    assert (len(digests) == 1) == same
