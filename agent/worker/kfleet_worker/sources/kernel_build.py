"""Compiles a .cu or .hip file, and learns from the compiler what its kernels take."""

from __future__ import annotations

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple, Tuple

from ..errors import JobError
from . import build_cache, build_inputs, compilers

Defines = Tuple[Tuple[str, str], ...]

_METHOD = 1  # Raise it when an entry's files change their form.
_HIP_KERNEL = re.compile(rb"\.symbol(?:[\xa0-\xbf]|\xd9.|\xda..)(\w+)\.kd", re.DOTALL)
_PROBE = "kfleet_probe_"
_UNKNOWN = "parameter list that cannot be read"


class Binary(NamedTuple):
    image: bytes
    kernels: dict[str, list[str]]  # the C++ types of the parameters of those that are extern "C"
    others: list[str]  # demangled


def _run(command: list[str], workspace: Path) -> None:
    done = subprocess.run(command, cwd=workspace, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    output = done.stdout.decode(errors="replace")
    if done.returncode:
        complaint = compilers.first_complaint(output)
        text = re.sub(r"^\./", "", str(complaint))
        # The output is the cause, so it is in the traceback of each job that needs this build.
        raise compilers.CompileError(text) from RuntimeError(f"{shlex.join(command)}\n{output}")
    sys.stderr.write(output)


def _parameters(listed: str) -> list[str]:
    """Splits at the commas that are outside all brackets."""
    types: list[str] = []
    for part in filter(None, listed.split(", ")):
        if types and sum(map(types[-1].count, "<(")) > sum(map(types[-1].count, ">)")):
            types[-1] += f", {part}"
        else:
            types.append(part)
    return types


def _nvcc(command: list[str], source: str, workspace: Path, output: Path) -> dict[str, str]:
    """PTX does not tell a pointer from a long, or half from bfloat16. The host's stubs do."""
    kept = ["--keep", "--keep-dir", str(output), "-MD", "-MF", f"{output}/read"]
    _run([*command, *kept, source, "-o", f"{output}/image"], workspace)
    ptx, stubs = (
        "".join(path.read_text("latin-1") for path in output.glob(pattern))
        for pattern in ("*.ptx", "*.stub.c")
    )
    kernels = dict.fromkeys(re.findall(r"\.entry\s+([\w$]+)", ptx), _UNKNOWN)
    for stub in set(re.findall(r"__device_stub_(_Z\w+)", stubs)):
        found = re.fullmatch(r"(?:\w+::)*(\w+)\((.*)\)", compilers.demangle(stub))
        # An overload with C++ linkage is an entry under the stub's own name.
        if found and found[1] in kernels and stub not in kernels:
            kernels[found[1]] = found[2]
    return kernels


def _hipcc(command: list[str], source: str, workspace: Path, output: Path) -> dict[str, str]:
    """A code object gives only sizes, so a second compile has the types mangled into names."""

    def names(*arguments: str, into: str) -> list[str]:
        _run([*command, *arguments, "-o", f"{output}/{into}"], workspace)
        return [name.decode() for name in _HIP_KERNEL.findall((output / into).read_bytes())]

    kernels = dict.fromkeys(names("-MD", "-MF", f"{output}/read", source, into="image"), _UNKNOWN)
    plain = [name for name in kernels if not name.startswith("_Z")]
    probes = [f"__global__ void {_PROBE}{name}(decltype(&{name})) {{}}\n" for name in plain]
    (output / "probes.hip").write_text("".join([f'#include "{source}"\n', *probes]))
    for probe in names("-w", f"{output}/probes.hip", into="probes"):
        name = probe.replace("DF16_", "Dh")  # Older demanglers know `half`, and not _Float16.
        if found := re.fullmatch(
            rf"{_PROBE}(\w+)\(void \(\*\)\((.*)\)\)", compilers.demangle(name)
        ):
            kernels[found[1]] = found[2]
    return kernels


def _command(compiler: str, identity: str, defines: Defines) -> list[str]:
    backend, arch = compilers.target()
    macros = [f"-D{name}={value}" for name, value in defines]
    if backend == "rocm":
        return [compiler, "--genco", f"--offload-arch={arch}", "-O3", "-std=c++17", "-I.", *macros]
    number = arch[len("sm_") :]
    # The suffix allows what only this architecture has, such as wgmma.
    number += "a" if int(number) >= 90 and "release 11." not in identity else ""
    # nvcc splits an option at its commas.
    macros = [macro.replace(",", "\\,") for macro in macros]
    code = f"-gencode=arch=compute_{number},code=sm_{number}"
    return [compiler, "-cubin", code, "-std=c++17", "-lineinfo", "-I.", *macros]


def build(workspace: Path, path: Path, defines: Defines, tools: dict[str, str]) -> Binary:
    """`tools` has the compilers that the agent has found."""
    backend, source = compilers.target().backend, str(path.relative_to(workspace))
    if backend == "cpu":
        raise JobError(f"{source} needs a GPU, and this job runs on a CPU")
    if backend == "cuda" and path.suffix == ".hip":
        raise JobError(f"{source} is for AMD's GPUs; send {path.stem}.cu for NVIDIA's")
    name, run = ("hipcc", _hipcc) if backend == "rocm" else ("nvcc", _nvcc)
    if not (compiler := tools.get(name)):
        raise JobError(f"{name} was not found; put it on the agent's PATH, or name it in the stack")
    identity = compilers.identity(compiler, "gcc")
    command = _command(compiler, identity, defines)

    def compile_into(output: Path) -> list[str]:
        kernels = run(command, f"./{source}", workspace, output)
        rule = (output / "read").read_text(errors="surrogateescape").partition(": ")[2]
        for file in output.iterdir():
            if file.name != "image":
                file.unlink()
        (output / "kernels").write_text(json.dumps(kernels))
        return [word.replace("\\ ", " ") for word in re.findall(r"(?:\\ |[^\s\\])+", rule)]

    files = build_inputs.may_include(workspace, [], f"{source} {defines}")
    key = build_inputs.digest(_METHOD, command, source, identity, files)
    with build_cache.built(workspace, key, compile_into) as output:
        image, kernels = (
            (output / "image").read_bytes(),
            json.loads((output / "kernels").read_text()),
        )
    others = [name for name in kernels if name.startswith("_Z")]
    plain = {name: _parameters(listed) for name, listed in kernels.items() if name not in others}
    return Binary(image, plain, [compilers.demangle(name) for name in others])
