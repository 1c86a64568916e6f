"""The cache of builds, and PyTorch's extensions in it."""

from __future__ import annotations

import os
import time
from pathlib import Path

import pytest
from builds_rig import Host
from harness import PYTHONS
from kfleet_worker.sources import build_cache

BUILDER = """
from kfleet_worker.sources import build_cache
def build(output):
    (output / "part").write_text(str(os.getpid()))
    say("building")
    time.sleep({})
    return []
with build_cache.built(own_code.folder(), "key", build) as output:
    say(int((output / "part").read_text()))
"""
# Without PyTorch's headers, a build takes a second.
EXTENSION = """\
import os
from torch.utils.cpp_extension import load_inline

SOURCE = '''
#include <Python.h>
#include "value.h"
#define JOIN(a, b) a##b
#define INIT(name) JOIN(PyInit_, name)
template <class T> T scaled(T x) { return x * FACTOR; }
template int scaled(int);
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "same", 0, -1};
PyMODINIT_FUNC INIT(TORCH_EXTENSION_NAME)() {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "value", scaled(VALUE));
    return module;
}
'''

def value(factor):
    return load_inline(
        "same", [SOURCE], extra_cflags=[f"-DFACTOR={factor}"], no_implicit_headers=True,
        extra_include_paths=[os.path.dirname(__file__)], verbose=True,
    ).value
"""
WATCHED = """
from kfleet_worker.software import reads
reads.begin({{"trace": {{}}, "folder": os.environ["WORKSPACE"]}})
say(evaluate({!r}))
say(reads.conclude({{"status": "ok"}}), *map(builds.is_own, ("int scaled<int>(int)", "gemm")))
"""


def test_a_killed_builder_leaves_its_work_to_one_that_waited(tmp_path: Path) -> None:
    host = Host(tmp_path)
    killed = host.start({"a": ""}, BUILDER.format(600))
    assert "building" in killed.stdout.readline()
    waiting = [host.start({"a": ""}, "say(0)" + BUILDER.format(0.5)) for _ in range(2)]
    for process in waiting:
        os.read(process.stdout.fileno(), 2)
    killed.kill()
    killed.communicate()
    first, second = (host.finish(process) for process in waiting)
    assert first[-1] == second[-1] != killed.pid and (first + second).count("building") == 1


def test_old_and_damaged_entries_go(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(build_cache, "_STATE", tmp_path)
    monkeypatch.setattr(build_cache, "_TRIM_EVERY_S", 0)
    monkeypatch.setattr(build_cache, "LIMIT_BYTES", 2_500_000)
    made = []

    def use(key: str) -> Path:
        def build(output: Path) -> list[str]:
            made.append(key)
            (output / "image").write_bytes(bytes(1_000_000))
            return []

        time.sleep(0.02)
        with build_cache.built(tmp_path / "workspace", key, build) as output:
            return output

    for key in "abcadab":
        last = use(key)
    (last / "image").write_bytes(b"")
    use("b")
    assert "".join(made) == "abcdbb"


def test_an_extension_is_filed_by_content(tmp_path: Path) -> None:
    host = Host(tmp_path, PYTHONS["new"], TARGET="cpu cpu")
    host.wrap("c++", "g++")

    def run(expression: str, header: str, before: str = "") -> tuple[object, bool]:
        files = {"mine.py": before + EXTENSION, "value.h": f"#define VALUE {header}"}
        found, rest = host.run(files, WATCHED.format(expression))
        assert rest == [{"status": "ok"}, True, False]
        return found, host.calls() > 0

    assert run("mine.value(1)", "2") == (2, True)
    assert run("mine.value(1)", "2", before="# edited\n") == (2, False)
    assert run("mine.value(1), mine.value(5), mine.value(1)", "2") == ([2, 10, 2], True)
    assert run("mine.value(1)", "3") == (3, True)
    error, _ = run("mine.value(1), mine.value('absent')", "3")
    assert "error: " in str(error) and "absent" in str(error) and "c++" not in str(error)
    assert "build stopped" in host.log


def test_an_error_in_a_string_of_source_names_its_line(tmp_path: Path) -> None:
    host = Host(tmp_path, PYTHONS["new"], TARGET="cpu cpu")
    host.wrap("c++", "g++")
    source = EXTENSION.replace("(VALUE)", "(absent)") + "found = value(1)\n"
    script = "builds.ahead([job('mine.found')], device)\nos.environ['CXX'] = 'false'\n"
    (error,) = host.run({"mine.py": source, "value.h": ""}, script + "say(evaluate('mine.found'))")
    assert error.startswith("mine.py:14: error: ") and "absent" in error


def test_load_follows_its_files(tmp_path: Path, release: str) -> None:
    host = Host(tmp_path, PYTHONS[release], TARGET="cpu cpu")
    host.wrap("c++", "g++")
    loader = (
        "import os\nfrom torch.utils.cpp_extension import load\n"
        "load('same', [os.path.abspath('a.cpp')], is_python_module=False)\n"
    )
    for number, is_built in ((1, True), (1, False), (2, True)):
        source = f'#include <stdio.h>\nint done = puts("{number}") + fflush(stdout);\n'
        said = host.run({"mine.py": loader, "a.cpp": source}, "own_code.load('mine')")
        assert (said, host.calls() > 0) == ([number], is_built)
