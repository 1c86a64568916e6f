"""`kfleet compile`, with the real nvcc, cuobjdump, nvdisasm and clang."""

import csv
import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from rig import ROOT, Kfleet, until
from sshd_rig import Network

CUDA = Path(os.environ.get("KFLEET_TEST_CUDA", Path.home() / ".cache/kfleet/cuda"))
CLANG = "/usr/bin/clang-19"
TINY = 'extern "C" __global__ void f(int *p) { *p = VALUE; }\n'
SPILLING = """#include <util.cuh>
template <int N> __global__ void __launch_bounds__(1024, 2) spill(float *p)
{
    __shared__ float s[N];
    float a[64];
    int unused;
#pragma unroll
    for (int i = 0; i < 64; i++) a[i] = p[i * threadIdx.x];
    s[threadIdx.x % N] = a[0];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 64; i++) p[i] = a[i] * a[63 - i] + s[i];
}
template __global__ void spill<SIZE>(float *);
"""
SUMMING = """__attribute__((global)) void sum(float *p)
{
    float a[T];
    for (int i = 0; i < T; i++) a[i] = p[i * i];
    for (int i = 0; i < T; i++) p[i] = a[i] * a[T - 1 - i];
}
"""
OPENCL = """__kernel void swap(__global float *p)
{
    __local float s[256];
    unsigned i = __builtin_amdgcn_workitem_id_x();
    s[i] = p[i];
    __builtin_amdgcn_s_barrier();
    p[i] = s[255 - i];
}
"""


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    made = Kfleet(tmp_path_factory.mktemp("compile"), CUDA_HOME=CUDA, CUDA_VISIBLE_DEVICES="")
    yield made
    made.close()


def write(folder, name, text):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def script(folder, name, body):
    path = write(folder, name, f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def tiny(folder, name, value=1):
    return write(folder, name, TINY.replace("VALUE", str(value)))


def output_of(*command, **how):
    done = subprocess.run(command, capture_output=True, text=True, check=True, **how)
    return done.stdout + done.stderr


def test_figures_and_listings_are_the_compilers_own_and_are_cached_by_content(user):
    write(user.folder, "src/k.cu", SPILLING)
    header = write(user.folder, "include/util.cuh", "#define SIZE 128\n")
    files, flags = ("src/k.cu", "include/util.cuh"), ("--", "-O3", "-lineinfo", "-Iinclude")
    (first,) = user.json("compile", *files, "--runs", 2, "--out-dir", "out", *flags)
    nvcc = (CUDA / "bin/nvcc", "-cubin", "-arch=sm_90a", "-Xptxas", "-v", *flags[1:], files[0])
    said = output_of(*nvcc, cwd=user.folder)
    stack, stores, loads, registers = map(
        int, re.findall(r"(\d+) (?:bytes stack frame|bytes spill|registers)", said)
    )
    (kernel,) = first["kernels"]
    assert kernel["name"] == "void spill<128>(float*)" and kernel["shared_memory_bytes"] == 512
    assert (kernel["registers"], kernel["stack_bytes"]) == (registers, stack)
    assert kernel["spill_bytes"] == stores + loads > 0
    assert first["diagnostics"].startswith("src/k.cu(6): warning") and first["notes"] == []
    ms = first["compile_ms"]
    assert ms["mean"] == pytest.approx((ms["min"] + ms["max"]) / 2) and first["failed_runs"] == 0
    assert ms["stdev"] == pytest.approx((ms["max"] - ms["min"]) / 2**0.5, abs=1e-6)
    assert first["round_trip_ms"] > 2 * ms["mean"] > 0 and first["gpu_id"] is None

    ptx, sass = ((user.folder / f"out/k.sm_90a.{end}").read_text() for end in ("ptx", "sass"))
    assert sass == output_of(CUDA / "bin/cuobjdump", "-sass", user.folder / "k.cubin")
    assert (first["ptx_lines"], first["sass_lines"]) == (ptx.count("\n"), sass.count("\n"))
    assert '"src/k.cu"' in ptx and "STL" in sass

    page = user("compile", *files, "--runs", 2, "--emit", "ptx", *flags)
    assert "from the cache" in page.stdout and "spill<128>" in page.stdout
    assert '"unused"' in page.stderr
    assert [path.name for path in user.folder.glob("k.sm_90a.*")] == ["k.sm_90a.ptx"]
    header.write_text("#define SIZE 64\n")
    (changed,) = user.json("compile", *files, "--runs", 2, *flags)
    assert changed["kernels"][0]["shared_memory_bytes"] == 256


def test_an_error_is_the_compilers_with_the_users_names(user):
    write(user.folder, "my src/bad.cu", '#include "bad.cuh"\n')
    write(user.folder, "my src/bad.cuh", "\n__global__ void k() { nothing(); }\n")
    done = user("compile", "my src/bad.cu", status=1)
    assert "my src/bad.cu:1:10: fatal error" in done.stderr and "name the headers" in done.stderr
    (record,) = user.json("compile", "my src/bad.cu", "my src", "--runs", 9, status=1)
    assert '\nmy src/bad.cuh(2): error: identifier "nothing" is undefined' in record["error"]
    assert (record["runs"], record["failed_runs"]) == (2, 2)
    assert record["kernels"] is record["compile_ms"] is record["ptx_lines"] is None


def test_a_header_that_was_not_sent_keeps_the_result_out_of_the_cache(user, tmp_path):
    header = write(tmp_path, "size.h", "#define SIZE 128\n")
    write(user.folder, "loose.cu", SPILLING.replace("<util.cuh>", f'"{header}"'))
    (first,) = user.json("compile", "loose.cu")
    assert f"not cached: it read {header}" in first["notes"][0]
    header.write_text("#define SIZE 64\n")
    assert user.json("compile", "loose.cu")[0]["kernels"][0]["shared_memory_bytes"] == 256


def test_the_standard_headers_do_not(user):
    headers = "iostream vector cfloat cuda_fp16.h cuda/std/limits".split()
    write(user.folder, "usual.cu", "".join(f"#include <{name}>\n" for name in headers))
    (record,) = user.json("compile", "usual.cu")
    assert record["kernels"] == [] and [note[:18] for note in record["notes"]] == [
        "There is no kernel"
    ]


def test_nor_do_the_toolkits_libraries(user):
    headers = "cooperative_groups.h cub/warp/warp_reduce.cuh curand_kernel.h".split()
    source = "".join(f"#include <{name}>\n" for name in headers) + TINY.replace("VALUE", "1")
    write(user.folder, "libraries.cu", source)
    assert user.json("compile", "libraries.cu")[0]["notes"] == []
    assert user.json("compile", "libraries.cu")[0]["from_cache"]


def test_flags_add_to_the_defaults(user):
    write(user.folder, "sum.hip", SUMMING)

    def stack_bytes(*flags):
        (record,) = user.json("compile", "sum.hip", "--arch", "gfx90a", "--", "-DT=16", *flags)
        return record["kernels"][0]["stack_bytes"], record["default_flags"]

    assert stack_bytes() == (0, ["-O3"])
    assert stack_bytes("-O0")[0] > 0
    tiny(user.folder, "lines.cu", "N")
    user("compile", "lines.cu", "--emit", "ptx", "--", "-DN=1")
    assert ".loc" in (user.folder / "lines.sm_90a.ptx").read_text()
    (record,) = user.json("compile", "lines.cu", "--", "-DN=1", "-O2", "-G")
    assert record["default_flags"] == [] and record["diagnostics"] == ""


@pytest.mark.parametrize(
    "wrapper",
    [
        'exec {folder}/chosen/cc "$@"',
        'here=$(dirname "$0"); exec "$here/../chosen/cc" "$@"',
        'ROOT={folder}\necho "$@" >>$ROOT/log\nexec "$(cat ${{ROOT}}/choice)" "$@"',
    ],
    ids=["absolute", "beside", "from-a-file"],
)
def test_a_change_behind_a_wrapper_is_a_miss(user, tmp_path, wrapper):
    script(tmp_path, "bin/hipcc", wrapper.format(folder=tmp_path))
    write(tmp_path, "choice", f"{tmp_path}/chosen/cc")
    for size in (16, 32):
        script(tmp_path, f"{size}/cc", f'exec {CLANG} -nogpulib -nogpuinc -DT={size} "$@"')
    source = write(tmp_path, "sum.hip", SUMMING)

    def compiled():
        asked = ("compile", source, "--arch", "gfx90a")
        (record,) = user.json(*asked, env={"ROCM_PATH": tmp_path})
        return record["from_cache"], record["isa_lines"]

    (tmp_path / "chosen").symlink_to("16")
    _, lines = compiled()
    assert compiled() == (True, lines)
    (tmp_path / "chosen").unlink()
    (tmp_path / "chosen").symlink_to("32")
    cached, other_lines = compiled()
    assert not cached and other_lines > lines


def test_a_compiler_in_a_container_is_not_cached(user, tmp_path):
    script(tmp_path, "bin/nvcc", f'exec unshare --mount {CUDA}/bin/nvcc "$@"')
    source = tiny(tmp_path, "k.cu")
    for _ in range(2):
        (record,) = user.json("compile", source, env={"CUDA_HOME": tmp_path})
        assert not record["from_cache"] and "enters a container" in record["notes"][-1]


def test_the_compilers_variables_are_obeyed_and_keyed(user):
    tiny(user.folder, "value.cu", "N")
    for value in (41, 42):
        user("compile", "value.cu", "--emit", "ptx", env={"NVCC_APPEND_FLAGS": f"-DN={value}"})
        assert f" {value};" in (user.folder / "value.sm_90a.ptx").read_text()
    elsewhere = {"NVCC_APPEND_FLAGS": "-DN=1 -arch=sm_80"}
    done = user("compile", "value.cu", env=elsewhere, status=1)
    assert "built for sm_80, not sm_90a" in done.stderr


def test_each_part_of_the_toolchain_is_in_the_environment(user, tmp_path):
    """A toolkit of links to the real one, whose parts are then replaced one by one."""
    toolkit = tmp_path / "cuda"
    shutil.copytree(CUDA / "bin", toolkit / "bin", copy_function=os.symlink)
    for name in ("nvcc", "nvdisasm"):
        (toolkit / "bin" / name).unlink()
    shutil.copy(CUDA / "bin/nvcc", toolkit / "bin")
    (toolkit / "nvvm").symlink_to(CUDA / "nvvm")
    (target,) = (CUDA / "targets").iterdir()
    (toolkit / "targets" / target.name).mkdir(parents=True)
    for name in ("include", "nvvm"):
        (toolkit / "targets" / target.name / name).symlink_to(target / name)
    path = tmp_path / "path"
    shutil.copytree("/usr/bin", path, symlinks=True, copy_function=os.symlink, ignore=only_gcc)
    how = {"env": {"CUDA_HOME": toolkit, "PATH": path}}
    source = tiny(tmp_path, "parts.cu")

    (bare,) = user.json("compile", source, "--out-dir", tmp_path / "out", **how)
    assert bare["sass_lines"] is None and "nvdisasm is missing" in bare["notes"][0]
    assert os.listdir(tmp_path / "out") == ["parts.sm_90a.ptx"]
    assert user.json("compile", source, **how)[0]["from_cache"]

    (toolkit / "bin/nvdisasm").symlink_to(CUDA / "bin/nvdisasm")
    assert user.json("compile", source, **how)[0]["sass_lines"] > 0
    for folder, name, real in ((toolkit / "bin", "ptxas", CUDA / "bin"), (path, "gcc", "/usr/bin")):
        (folder / name).unlink()
        script(folder, name, f'exec {real}/{name} "$@"')
        assert user.json("compile", source, "--dry-run", **how)[0]["new"] == 1
        if name == "ptxas":
            user("compile", source, **how)
    (path / "gcc").unlink()
    assert "install g++" in user("compile", source, status=2, **how).stderr


def only_gcc(folder, names):
    return [name for name in names if not re.fullmatch(r"(.*-gnu-)?gcc(-\d+)?", name)]


def test_a_fleet_has_each_stacks_compiler_and_counts_failed_runs(fleet, tmp_path):
    flaky = script(
        tmp_path,
        "flaky/nvcc",
        f'case "$*" in *-cubin*) mkdir {tmp_path}/once 2>/dev/null && echo oops && exit 9; esac\n'
        f'exec {CUDA}/bin/nvcc "$@"',
    )
    tools = {
        "real": {"nvcc": f"{CUDA}/bin/nvcc", "hipcc": CLANG},
        "flaky": {"nvcc": str(flaky), "hipcc": "/absent/hipcc"},
    }
    stacks = {name: {"python": "/bin/false", **paths} for name, paths in tools.items()}
    fleet.up("a", targets={"default": {"stacks": stacks}})
    tiny(fleet.folder, "k.cu", "N")
    write(fleet.folder, "k.cl", OPENCL)
    cuda = {"name": "cuda", "compile": ["k.cu"], "flags": "-O3 -DN=3", "emit": "sass"}
    amd = {"name": "amd", "compile": "k.cl", "arch": "gfx942"}
    records = fleet.sweep([cuda, amd, {**cuda, "name": "flaky", "on": "stack=flaky", "runs": 2}])
    assert records["cuda"]["kernels"][0]["name"] == "f" and records["amd"]["status"] == "ok"
    assert [path.name for path in fleet.folder.glob("job-*/*")] == ["k.sm_90a.sass"]
    mixed = records["flaky"]
    assert (mixed["status"], mixed["runs"], mixed["failed_runs"]) == ("error", 2, 1)
    assert mixed["compile_ms"]["stdev"] is None and "oops" in mixed["error"]
    until(lambda: "still finding out" not in fleet("doctor", status=None).stdout, "the probes")
    fixes = {line["check"]: line["fix"] for line in fleet.json("doctor", status=None)}
    assert "install cuobjdump" in fixes["default/flaky compile"]
    assert "/absent/hipcc: No such file" in fixes["default/flaky compile.amd"]
    assert fixes["default/real compile"] is None


def test_an_export_carries_the_listings(user, local):
    command = ("compile", tiny(user.folder, "exported.cu", 77), "--emit", "ptx")
    user(*command)
    user("cache", "export", local.folder / "export")
    local.env.update(CUDA_HOME=CUDA, CUDA_VISIBLE_DEVICES="")
    local("cache", "import", "export")
    assert local.json(*command)[0]["from_cache"]
    listing = "exported.sm_90a.ptx"
    assert (local.folder / listing).read_text() == (user.folder / listing).read_text()

    digest = hashlib.blake2b((local.folder / listing).read_bytes(), digest_size=16).hexdigest()
    (stored,) = local.home.rglob(digest)
    stored.write_bytes(stored.read_bytes()[::-1])
    assert "damaged" in local("cache", "export", "again", status=None).stderr
    # The rest is exported, and whoever imports it still gets a sound listing.
    other = Kfleet(local.folder / "other", CUDA_HOME=CUDA, CUDA_VISIBLE_DEVICES="")
    try:
        other("cache", "import", local.folder / "again")
        other(*command)
    finally:
        other.close()
    assert (other.folder / listing).read_text() == (user.folder / listing).read_text()


def test_it_runs_over_ssh(local, tmp_path):
    with Network(tmp_path / "network") as network:
        network.add("box")
        write(local.folder, "k.cl", OPENCL)
        over = ("--ssh", "box", "--ssh-config", network.config)
        asked = ("k.cl", "--arch", "gfx942", "--emit", "isa", *over)
        (record,) = local.json("compile", *asked, prefix=network.prefix)
        assert record["target"] == "box"
        assert "s_barrier" in (local.folder / "k.gfx942.s").read_text()
        local("stop")


def test_amd_kernels_get_the_analysis_of_scope(user):
    write(user.folder, "a.cl", OPENCL)
    write(user.folder, "b.hip", "__attribute__((global)) void put(int *p) { *p = 1; }\n")
    asked = ("a.cl", "b.hip", "--arch", "gfx90a,gfx942")
    records = user.json("compile", *asked, "--out-dir", "amd")
    assert len(records) == 4
    for record in records:
        (kernel,) = record["kernels"]
        (listing,) = user.folder.glob(f"amd/job-{record['id']}/*.{record['arch']}.s")
        said = dict(re.findall(r"; (TotalNumVgprs|Occupancy): (\d+)", listing.read_text()))
        assert kernel["architecture"] == record["arch"] and record["notes"] == []
        assert kernel["registers"] == kernel["vgpr_count"] == int(said["TotalNumVgprs"])
        assert kernel["waves_per_simd"] == int(said["Occupancy"])
        wanted = ("swap", 1024) if record["source"] == "a.cl" else ("put(int*)", 0)
        assert (kernel["name"], kernel["shared_memory_bytes"]) == wanted
    rows = list(csv.DictReader(user("compile", *asked, "--csv").stdout.splitlines()))
    assert [(row["lds_size"], row["from_cache"]) for row in rows[1:3]] == [
        ("1024", "true"),
        ("0", "true"),
    ]
    assert not any(record["from_cache"] for record in user.json("compile", *asked, "--fresh"))


def test_the_suite_gives_a_table(user):
    table = user("compile", "--suite", "all").stdout
    rows = {line.split()[0]: line.replace(",", "").split() for line in table.splitlines() if line}
    assert "mean (ms)" in table and "not cached" not in table
    for column in (1, 2, 3):  # lines of source, PTX and SASS
        simple, medium, most = (int(rows[name][column]) for name in ("simple", "medium", "complex"))
        assert 0 < simple < medium < most


def test_the_suites_kernels_are_correct_on_an_emulated_gpu(tmp_path):
    launch = re.compile(r"(\w+(?:<[\w, ]+>)?)<<<(.*), 0, stream>>>(\([^;]*\));")
    for source in (ROOT / "lib/plan/suite").iterdir():
        write(tmp_path, source.name, launch.sub(r"emulate(\2, [&] { \1\3; });", source.read_text()))
    for name in ("cuda_fp16.h", "cuda_bf16.h"):
        write(tmp_path, name, "")
    folders = (f"-I{tmp_path}", f"-I{ROOT}/tests/system/stand_ins/cuda")
    check = ROOT / "tests/gpu/suite_check.cu"
    output_of("g++", "-std=c++17", *folders, "-x", "c++", check, "-o", tmp_path / "check")
    assert output_of(tmp_path / "check") == "0 of 9338 values are wrong\n"
