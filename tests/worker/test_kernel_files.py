""".cu and .hip files, with real compilers and a stand-in for the driver."""

from __future__ import annotations

import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from builds_rig import CUDA, Host, needs
from harness import ROOT, Slot, request, tensor

DRIVER = """
import ctypes
cuda = ctypes.CDLL("libcuda.so.1")
torch._C._cuda_getCurrentRawStream = lambda index: 1 << 40
torch.cuda.current_stream = lambda: types.SimpleNamespace(query=bool)

class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    is_cuda = True

X = torch.zeros(4).as_subclass(OnGpu)

def launched(*widths):
    pointers = ctypes.POINTER(ctypes.c_void_p).in_dll(cuda, "arguments")
    return b"".join(ctypes.string_at(pointers[at], n) for at, n in enumerate(widths)).hex()
"""
TYPES = """\
#include <cuda_bf16.h>
#include <cuda_fp16.h>
typedef float real;
template <int, int> struct Pair { int a, b; };
extern "C" __global__ void all(const float *__restrict__ x, void *none, int a, unsigned b, long c,
                               size_t d, real e, double f, bool g, half h, __nv_bfloat16 i) {}
extern "C" __global__ void fill(float *x, int n) {}
extern "C" __global__ void pairs(Pair<1, 2> *many, Pair<1, 2> one) {}
extern "C" __global__ void nothing() {}
__global__ void mangled(float *x) {}
"""
TYPED = '#include "inner/type.h"\nextern "C" __global__ void f(TYPE x) {}\n'


@pytest.fixture
def host(tmp_path: Path) -> Host:
    needs(CUDA / "bin/nvcc")
    (include,) = CUDA.glob("targets/*/include")
    source = ROOT / "tests/data/stand_ins/libcuda.c"
    build = ["cc", "-shared", "-fPIC", f"-I{include}", source, "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(build, check=True)
    made = Host(tmp_path, LD_LIBRARY_PATH=str(tmp_path))
    made.wrap("nvcc", f"{CUDA}/bin/nvcc")
    return made


def test_arguments_take_their_parameters_types(host: Host) -> None:
    script = """
values = (X, None, -1, 2**32 - 1, -2**40, 2**63, 3, 4, 2, 5, 1.01)
say(evaluate("k.all[(2, 3), 64, 100000](*V)", V=values))
say(X.data_ptr(), launched(8, 8, 4, 4, 8, 8, 4, 8, 1, 2, 2))
say(list((ctypes.c_uint * 7).in_dll(cuda, "sizes")), ctypes.c_void_p.in_dll(cuda, "stream").value)
say(evaluate("k.nothing[1, 1]()"), builds.is_own("all"), builds.is_own("gemm"))
"""
    result, (address, packed), shape, own = host.run({"k.cu": TYPES}, DRIVER + script)
    values = (address, 0, -1, 2**32 - 1, -(2**40), 2**63, 3.0, 4.0, True, 5.0, 0x3F81)
    assert result is None and packed == struct.pack("=QQiIqQfd?eH", *values).hex()
    assert shape == [[2, 3, 1, 64, 1, 1, 100000], 1 << 40]
    assert own == [None, True, False]


def test_each_mistake_gets_one_line(host: Host) -> None:
    expected = {
        "k.fill[1, 1](X)": "fill takes 2 arguments (float*, int), not 1",
        "k.fill[1, 1](torch.ones(1), 1)": "type float*, and cannot be a tensor on the CPU",
        "k.fill[1, 1](X.half().as_subclass(type(X)), 1)": "cannot be a tensor of float16",
        "k.fill[1, 1](4, 1)": "argument 1 of fill has the type float*, and cannot be 4",
        "k.fill[1, 1](X, 1.5)": "argument 2 of fill has the type int, and cannot be 1.5",
        "k.fill[1, 1](X, 2**31)": "cannot be 2147483648",
        "k.fill[1, 1](X, torch.tensor(1))": "has the type int, and cannot be a tensor",
        "k.pairs[1, 1](X, 1)": "pairs takes a Pair<1, 2>; only numbers and pointers",
        "k.mangled[1, 1](X)": 'k.cu: declare mangled as extern "C"',
        "k.fil[1, 1](X, 1)": "k.cu has no kernel 'fil'; did you mean 'fill'?",
        "k.fill(X, 1)": "a kernel needs its grid and block",
        "k.fill[1](X, 1)": "fill takes [grid, block] or",
        "k.fill[7 / 2, 1](X, 1)": "not (3.5, 1)",
        "k.fill[2**32 + 1, 1](X, 1)": "not (4294967297, 1)",
        "k.fill[1, 2048](X, 1)": "and blocks of (2048, 1, 1): invalid argument",
        "k.fill[1, 1, 2**20](X, 1)": "cannot give fill 1,048,576 bytes of shared memory",
        "amd.f[1, 1]()": "amd.hip is for AMD's GPUs",
        "mine.f()": 'my-bad.cu:3: error: identifier "absent" is undefined',
        "lost.f[1, 1]()": "lost.cu:1: fatal error: lost.h: No such file",
    }
    files = {
        "k.cu": TYPES,
        "k.hip": "not for this GPU",
        "amd.hip": "",
        "my-bad.cu": '#warning error: none\nextern "C" __global__ void f() {\n absent++; }\n',
        "lost.cu": '#include "lost.h"\n',
        "mine.py": "from my_bad import f as kernel\nf = kernel[1, 1]\n",
    }
    found = host.run(files, DRIVER + f"for each in {list(expected)}: say(evaluate(each, X=X))")
    for line, wanted in zip(found, expected.values(), strict=True):
        assert wanted in line and "\n" not in line
    assert found[-2].startswith("my-bad.cu:3") and "1 error detected" in host.log


def test_variants_are_built_ahead_and_once(host: Host) -> None:
    files = {"copy.cu": TYPED, "inner/type.h": "", "crashes.py": "import os\nos.abort()\n"}
    script = """
jobs = [job("copy.f[1, 1](3)", TYPE=name) for name in ("int", "no type", "decltype(1, 1.f)")]
builds.ahead([*jobs, job("crashes.f()")], device)
os.environ["PATH"] = ""
for each in (*jobs, jobs[0]):
    own_code.define(each.defines)
    say(evaluate(each.expression) or launched(4))
"""
    for compiles in (3, 1):  # Only the failure is tried again.
        as_int, broken, as_float, again = host.run(files, DRIVER + script)
        assert (as_int, as_float, again) == ("03000000", "00004040", "03000000")
        assert broken.startswith("copy.cu:2: error") and host.calls() == compiles


def test_a_build_lasts_until_something_that_it_read_changes(host: Host) -> None:
    outside = host.folder / "outside.h"
    script = DRIVER + 'say(evaluate("_1_k.f[1, 1](3)") or launched(4))'

    def launch(header: str, **others: str) -> tuple[str, int]:
        files = {"1 k.cu": TYPED, "inner/type.h": '#include "deep.h"', "inner/deep.h": header}
        return host.run({**files, **others}, script)[0], host.calls()

    assert launch("#define TYPE int") == ("03000000", 1)
    assert launch("#define TYPE float") == ("00004040", 1)
    assert launch("#define TYPE int", notes="unrelated") == ("03000000", 0)
    for kind, packed in (("int", "03000000"), ("float", "00004040")):
        outside.write_text(f"#define TYPE {kind}")
        assert launch(f'#include "{outside}"') == (packed, 1)
    host.wrap("nvcc", f"{CUDA}/bin/nvcc -O2")
    assert launch("#define TYPE int") == ("03000000", 1)


def test_a_hip_file_gives_its_types(tmp_path: Path) -> None:
    needs(shutil.which("ld.lld-19") or "ld.lld-19")
    host = Host(tmp_path, TARGET="rocm gfx942")
    flags = "-x hip --cuda-device-only --no-gpu-bundle-output -nogpulib -nogpuinc"
    flags += " '-D__global__=__attribute__((global))'"
    # hipcc is clang with ROCm's headers, and with its own word for --cuda-device-only.
    host.wrap("hipcc", f"""bash -c 'exec clang-19 "${{@/--genco/-w}}"' - {flags}""")
    source = 'extern "C" __global__ void f(const float *x, size_t n, _Float16 h) {}\n'
    files = {"k.hip": f"using size_t = unsigned long;\n{source}", "k.cu": "?", "bad.hip": "\n?"}
    script = """
from kfleet_worker.sources import kernel_files
own_code.load("k")
say([file.build(()).kernels for file in kernel_files.files.values()])
say(evaluate("bad.f[1, 1]()"))
"""
    kernels, error = host.run(files, script)
    assert kernels == [{"f": ["float const*", "unsigned long", "half"]}]
    assert error.startswith("bad.hip:2: error: ")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("k.f[1, 1](X)", "k.cu needs a GPU"),
        ("_19_ReLU.f(X)", "19_ReLU.py:3: ZeroDivisionError"),
        ("_19_ReLU.g(X)", "19_ReLU.py has no 'g'"),
        ("a_b.f(X)", "a b.py and a-b.py are both a_b"),
    ],
)
def test_errors_give_a_files_real_name(
    slot: Slot, tmp_path: Path, expression: str, expected: str
) -> None:
    for name in ("k.cu", "a b.py", "a-b.py"):
        (tmp_path / name).touch()
    (tmp_path / "19_ReLU.py").write_text("import k\ndef f(x):\n    return 1 / 0\n")
    trace = request(expression, tensor("X", [4]))
    assert slot.ask({"trace": trace, "folder": str(tmp_path)})["error"].startswith(expected)
