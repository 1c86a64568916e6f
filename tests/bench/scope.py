"""`scope analyze` over many files: its time beside grep's, and its memory."""

import itertools
import os
import resource
import shutil
import subprocess

import bench
import rig

ISA, TRITON = rig.ROOT / "tests/data/isa", rig.ROOT / "tests/data/triton"
FILES = 10_000


def write_assembly(folder, texts, count=FILES):
    folder.mkdir()
    paths = [folder / f"{number}.s" for number in range(count)]
    for path, text in zip(paths, itertools.cycle(texts), strict=False):
        path.write_text(text)
    return paths


def write_triton_cache(folder):
    """A folder for each kernel, with its four texts and its JSON."""
    stems = itertools.cycle(sorted(path.stem for path in TRITON.glob("*.json")))
    for number in range(FILES // 4):
        (folder / str(number)).mkdir(parents=True)
        for sample in TRITON.glob(f"{next(stems)}.*"):
            shutil.copyfile(sample, folder / str(number) / sample.name)
    return [path for path in folder.glob("*/*") if path.suffix != ".json"]


def run(command, folder):
    """Gives wall and CPU seconds. grep would stop early if its output went to /dev/null."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with (folder.parent / "output").open("wb") as output:
        wall = bench.seconds(
            subprocess.run, command, cwd=folder, stdout=output, env={"LC_ALL": "C"}, check=True
        )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def race(user, folder, paths):
    commands = {
        "grep": ["grep", "-c", "v_mfma", *(path.relative_to(folder) for path in paths)],
        "text": [user.executable, "scope", "analyze", "."],
        "--csv": [user.executable, "scope", "analyze", ".", "--csv"],
        "--json": [user.executable, "scope", "analyze", ".", "--json"],
    }
    os.sync()
    rounds = [{name: run(command, folder) for name, command in commands.items()} for _ in range(7)]
    records = rig.records_of((folder.parent / "output").read_text())
    assert len({record["file"] for record in records}) == len(paths) == FILES
    wall, cpu = ({name: min(r[name][i] for r in rounds) for name in commands} for i in (0, 1))
    size = sum(path.stat().st_size for path in paths) / 1e6
    for name in list(commands)[1:]:
        bench.verdict(
            wall[name] <= 5 * wall["grep"],
            f"{folder.name}, {size:.0f} MB, {name}: {wall[name]:.3f} s, grep {wall['grep']:.3f} s, "
            f"{wall[name] / wall['grep']:.1f} times ({cpu[name] / cpu['grep']:.1f} in CPU time)",
        )
    shutil.rmtree(folder)


def speed():
    """10,000 files take at most 5 times as long as `grep -c v_mfma` (best of 7, page cache)."""
    with bench.temporary(rig.Kfleet) as user:
        folder = user.folder / "assembly"
        texts = [path.read_text() for path in sorted(ISA.glob("*.s"))]
        race(user, folder, write_assembly(folder, texts))
        folder = user.folder / "triton-cache"
        race(user, folder, write_triton_cache(folder))


def peak_megabytes(user, path):
    """By GNU time, since a child of Python starts with Python's peak."""
    done = user("scope", "analyze", path, prefix=("/usr/bin/time", "-f", "%M"))
    return int(done.stderr) * 1024 / 1e6


def memory():
    """Peak memory grows by under 1 MB when the same kernels have far more text."""
    head, end, tail = (ISA / "saxpy_gfx942.s").read_text().partition("\ts_endpgm\n")

    def with_lines(count):
        return head + "\tv_fma_f32 v0, v1, v2, v3\n" * count + end + tail

    with bench.temporary(rig.Kfleet) as user:
        for files, lines in ((FILES, 2_500), (1, 20_000_000)):
            peaks, sizes = [], []
            for text in (with_lines(0), with_lines(lines)):
                paths = write_assembly(user.folder / "many", [text], files)
                peaks.append(peak_megabytes(user, "many"))
                sizes.append(len(paths) * len(text) / 1e6)
                shutil.rmtree(user.folder / "many")
            bench.verdict(
                peaks[1] < peaks[0] + 1,
                f"{files} file(s): {peaks[0]:.1f} MB for {sizes[0]:.2f} MB of text, "
                f"{peaks[1]:.1f} MB for {sizes[1]:.0f} MB",
            )


if __name__ == "__main__":
    bench.main(speed, memory)
