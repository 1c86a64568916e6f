"""Folders that go to jobs, and files that come back."""

import os
import random
import subprocess

import pytest
from rig import Fleet, kill, until

MIB = 1 << 20


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    made = Fleet(tmp_path_factory.mktemp("files"))
    yield made.up("one", slots=2)
    made.close()


def make(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def read(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def push(user, folder):
    return user.json("push", folder)[0]


def blobs(folder):
    return {path: path.stat().st_ino for path in folder.glob("**/blobs/*") if path.is_file()}


def test_a_job_runs_in_a_copy_with_run_bits_links_and_empty_folders(local):
    folder = make(local.folder / "w", {"go": "#!/bin/sh\ncat d/link; ls -d e", "a b": "text\n"})
    (folder / "go").chmod(0o755)
    (folder / "e").mkdir()
    (folder / "d").mkdir()
    (folder / "d/link").symlink_to("../a b")
    assert local("run", "--dir", "w", "--", "./go").stdout == "text\ne\n"


def test_only_changed_files_travel_again_on_both_hops(shared, tmp_path):
    make(tmp_path, {"big": os.urandom(3 * MIB + 5), "small": "first", "empty": ""})
    first = push(shared, tmp_path)
    assert (first["path"], first["files"]) == (str(tmp_path), ["big", "empty", "small"])
    shared("run", "--dir", first["name"], "--", "cmp", "big", tmp_path / "big")
    cached = blobs(shared.home)
    make(tmp_path, {"small": "second"})
    second = push(shared, tmp_path)
    assert (second["sent_files"], second["sent_bytes"]) == (1, 6)
    assert second["name"] in shared("push", tmp_path).stdout
    assert shared("run", "--workspace", second["name"], "--", "cat", "small").stdout == "second"
    assert cached.items() <= blobs(shared.home).items()
    assert len(blobs(shared.home)) == len(cached) + 2  # the file, and the list of files


def test_no_job_changes_what_another_sees(shared, tmp_path):
    make(tmp_path, {"f": "original\n"})
    command = ("--dir", tmp_path, "--", "sh", "-c", "ls; cat f; echo more >>f; touch new")
    assert [r["stdout"] for r in shared.json("run", "--repeat", 4, *command)] == [
        "f\noriginal\n"
    ] * 4
    for path in blobs(shared.home):
        path.write_text("damaged")
    assert shared("run", *command).stdout == "f\noriginal\n"
    until(lambda: not list(shared.home.glob("**/scratch/job-*")), "the copies to go")


def random_project(folder, seed):
    rng = random.Random(seed)
    names = ["a", "b", "ab", "a.o", "b.c", "#x", "!y", "s p"]
    parts = [*names, "*", "**", "**", "*.o", "a*", "?", "[ab]", "[!a]*", "\\#x", "\\!y"]

    def rule():
        path = "/".join(rng.choices(parts, k=rng.choice([1, 1, 2, 3])))
        return rng.choice(["", "", "!", "/", "!/"]) + path + rng.choice(["", "", "/", " ", "\r"])

    def fill(here, depth):
        here.mkdir()
        if rng.random() < 0.7:
            (here / ".gitignore").write_text("\n".join(rule() for _ in range(rng.randint(1, 4))))
        for name in rng.sample(names, 4):
            if depth and rng.random() < 0.5:
                fill(here / name, depth - 1)
            else:
                (here / name).touch()

    fill(folder, 3)


def test_gitignore_is_read_as_git_reads_it(shared, tmp_path):
    for seed in range(25):
        random_project(tmp_path / f"seed{seed}", seed)
    how = {"cwd": tmp_path, "env": shared.env, "check": True, "capture_output": True, "text": True}
    subprocess.run(["git", "init"], **how)
    listed = subprocess.run(["git", "ls-files", "-zo", "--exclude-standard"], **how).stdout
    expected = sorted(listed.split("\0")[:-1])
    assert 100 < len(expected) < sum(p.is_file() for p in tmp_path.glob("seed*/**/*")) - 100
    assert push(shared, tmp_path)["files"] == expected


def test_bad_folders_are_refused(shared, tmp_path):
    def refusal(*flags):
        return shared("run", *flags, "--", "true", status=2).stderr

    assert "No such file" in refusal("--dir", tmp_path / "absent")
    assert "does not have all of workspace" in refusal("--dir", "ab" * 16)
    assert "inside the job's folder" in refusal("--fetch", "../x")
    (tmp_path / "out").symlink_to("..")
    assert "cannot send out: it is a link" in refusal("--dir", tmp_path)
    make(tmp_path, {".gitignore": "out", "huge": ""})
    os.truncate(tmp_path / "huge", 1 << 40)
    assert "limit of 2 GiB" in refusal("--dir", tmp_path)


def test_fetch_brings_matches_back_and_says_what_it_did_not(shared, tmp_path):
    script = "mkdir -p d/e; echo 1 >a.txt; echo 2 >d/e/f; chmod +x d/e/f; touch no; ln -s .. up"
    globs = [f"--fetch={glob}" for glob in ("*.txt", "./d/", "**/f", "*.png", "up")]
    done = shared(
        "run", *globs, "--out-dir", tmp_path, "--", "sh", "-c", script + "; false", status=1
    )
    assert read(tmp_path) == {"a.txt": "1\n", "d/e/f": "2\n"}
    assert os.access(tmp_path / "d/e/f", os.X_OK)
    assert "*.png: no file matches it" in done.stderr
    assert "up: it is a link" in done.stderr


def test_wait_gives_each_job_of_a_sweep_a_subfolder(shared, tmp_path):
    job = "{run: 'cp in out{N}', dir: w, fetch: 'out{N}', axes: {N: 1..3}}"
    make(tmp_path, {"w/in": "data", "sweep.yaml": f"jobs: [{job}]"})
    batch = shared.detach("sweep", tmp_path / "sweep.yaml")
    records = shared.json("wait", batch, "--out-dir", tmp_path / "o")
    assert len(records) == 3
    assert read(tmp_path / "o") == {f"job-{r['id']}/out{r['axes']['N']}": "data" for r in records}


def test_a_fetch_is_whole_or_nothing_and_follows_no_link(shared, tmp_path):
    out, elsewhere = make(tmp_path / "out", {"a": "old"}), make(tmp_path / "else", {"k": ""})
    (out / "d").symlink_to(elsewhere)
    script = "mkdir d; echo new | tee a d/f"
    done = shared("run", "--fetch=*", "--out-dir", out, "--", "sh", "-c", script, status=1)
    assert "in the way of d/f" in done.stderr
    assert (sorted(os.listdir(out)), (out / "a").read_text()) == (["a", "d"], "old")
    assert read(elsewhere) == {"k": ""}


def test_the_quota_evicts_the_oldest_but_nothing_that_a_batch_needs(fleet):
    def folder(name, size=MIB):
        return make(fleet.folder / name, {"f": os.urandom(size)})

    fleet.up(files_quota_gb=3.5 / 1024)
    fleet.start_agent("one", "--workspace-quota", 1.5 / 1024)
    fleet("drain", "one")
    batch = fleet.detach("run", "--dir", folder("needed"), "--", "wc", "-c", "f")
    kill(fleet.coordinator)
    fleet.start_coordinator()
    names = [push(fleet, folder(name))["name"] for name in "abc"]
    assert "does not have all" in fleet("run", "--dir", names[0], "--", "true", status=2).stderr
    assert "files_quota_gb" in fleet("push", folder("large", 4 * MIB), status=2).stderr
    fleet("resume", "one")
    assert fleet("wait", batch).stdout == f"{MIB} f\n"
    fleet("run", "--dir", names[2], "--", "test", "-s", "f")
    assert sum(path.stat().st_size for path in blobs(fleet.home)) <= 1.5 * MIB
    assert push(fleet, folder("fits-now", 3 * MIB))["sent_files"] == 1
    assert not list((fleet.state / "blobs/partial").iterdir())


def test_transfers_outlast_the_coordinator_and_the_time_out(fleet):
    fleet.up("one")
    folder = make(fleet.folder / "w", {"in": os.urandom(48 * MIB)})
    pushing = fleet.start("push", folder)
    partial = fleet.state / "blobs/partial"
    until(lambda: any(p.stat().st_size > 2 * MIB for p in partial.iterdir()), "the upload")
    kill(fleet.coordinator)
    fleet.start_coordinator()
    assert pushing.wait(60) == 0
    assert not list(partial.iterdir())

    # The coordinator comes back only after the job's time-out has run out.
    script = f"kill -9 {fleet.coordinator.pid}; tail -c 3000000 in >out; touch {folder}/ran"
    running = fleet.start(
        "run", "--dir", folder, "--timeout=2", "--fetch=out", "--", "sh", "-c", script
    )
    until((folder / "ran").exists, "the job")
    with pytest.raises(subprocess.TimeoutExpired):
        running.wait(2.5)
    fleet.start_coordinator()
    assert running.wait(60) == 0
    assert (fleet.folder / "out").read_bytes() == (folder / "in").read_bytes()[-3000000:]
