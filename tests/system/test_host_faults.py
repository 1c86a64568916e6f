"""Hosts whose disks, GPUs or processes go wrong. Each fault costs only what it must."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from fleet_rig import Gate, Namespace, await_log, finish, outcomes
from rig import is_running, kill, until
from scripted import STAND_INS
from test_agent_processes import ESCAPE, parent, time_out_after
from test_workspaces import make, read

MB = 1_000_000
ERROR_802 = "Error 802: system not yet initialized"


def blocks(fleet, host):
    return {slot.get("block_kind") for slot in fleet.host(host)["slots"]} - {None}


def problems(fleet):
    return {line["check"]: line for line in fleet.json("doctor", status=None) if not line["ok"]}


def most_attempts(fleet):
    query = "SELECT max(attempts) FROM jobs"
    store = f"file:{fleet.state}/cache.db?mode=ro"
    return int(subprocess.check_output(["sqlite3", store, query]))


@pytest.fixture
def small_disk(fleet):
    """Starts the agent n1, whose state is on a disk of 8 MiB, and gives its namespace."""
    fleet.up()
    (fleet.folder / "disk").mkdir()
    with Namespace("mount") as inside:
        inside.disk = fleet.folder / "disk"
        inside.sh(f"mount -t tmpfs -o size=8m disk {inside.disk}")
        fleet.start_agent("n1", "--state", inside.disk / "n1", slots=2, prefix=inside.prefix)
        yield inside


def fill(inside):
    inside.sh(f"head -c 8M /dev/zero >{inside.disk}/filler 2>/dev/null || true")


def test_all_jobs_finish_when_one_of_two_disks_is_full(fleet, small_disk):
    fleet.start_agent("n2", slots=2)
    work = make(fleet.folder / "work", {"in": "text"})
    job = ("--dir", work, "--", "cat", "in")
    fill(small_disk)
    assert outcomes(fleet.json("run", "--repeat", 40, *job)) == [("ok", "n2")] * 40
    assert most_attempts(fleet) <= 1
    until(lambda: blocks(fleet, "n1") == {"disk"}, "n1 to be blocked")
    assert "No space left on device" in fleet("status").stdout
    assert "free some space" in str(problems(fleet)["n1"])

    waiting = fleet.start("run", "--json", "--on", "n1", *job)
    until(lambda: "No space left" in str(fleet.status("waiting")), "the reason for waiting")
    small_disk.sh(f"rm {small_disk.disk}/filler")
    assert outcomes(finish(waiting)[0]) == [("ok", "n1")]
    until(lambda: "n1" not in problems(fleet), "doctor to be content")


def test_a_disk_that_takes_no_folder_costs_no_attempt(fleet, small_disk):
    """Only a job's set-up can find this out, since the disk as a whole looks sound."""
    scratch = small_disk.disk / "n1/scratch"
    small_disk.sh(f"mkdir -p {scratch}; mount -t tmpfs -o ro none {scratch}")
    waiting = fleet.start("run", "--json", "--repeat", 4, "--", "touch", "file")
    until(lambda: blocks(fleet, "n1") == {"disk"}, "n1 to be blocked")
    assert "Read-only file system" in problems(fleet)["n1"]["found"]
    small_disk.sh(f"umount {scratch}")
    assert outcomes(finish(waiting)[0]) == [("ok", "n1")] * 4
    assert most_attempts(fleet) <= 1


def test_a_job_that_is_too_large_blocks_nobody_and_goes_to_another_host(fleet, small_disk):
    def run(size, *flags, status=0):
        work = make(fleet.folder / str(size), {name: os.urandom(size // 2) for name in "ab"})
        return fleet.json("run", *flags, "--dir", work, "--", "true", status=status)

    (record,) = run(10 * MB, status=1)
    assert record["status"] == "crashed" and "No space left" in record["error"]
    assert outcomes(run(6 * MB)) == [("ok", "n1")]  # only without its copy in the cache
    assert fleet("run", "--", "sh", "-c", "cat /dev/zero >all", status=1)
    fleet.start_agent("n2")
    assert outcomes(run(10 * MB, "--repeat", 4)) == [("ok", "n2")] * 4


def test_the_cache_makes_way_on_a_full_disk(fleet, small_disk):
    work = make(fleet.folder / "work", {"in": os.urandom(2 * MB)})
    fleet("run", "--dir", work, "--", "true")
    small_disk.sh(f"while ls {small_disk.disk}/n1/*/*/in 2>/dev/null; do sleep 0.05; done")
    fill(small_disk)
    await_log(fleet.folder / "n1.log", "jobs can be set up again")
    assert outcomes(fleet.json("run", "--", "true")) == [("ok", "n1")]


@pytest.fixture
def unready(tmp_path):
    """The file that keeps a stand-in for CUDA from starting."""
    library = tmp_path / "libcuda.so.1"
    source = STAND_INS / "cuda_driver.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
    return tmp_path / "unready"


def test_jobs_wait_for_fabric_manager_after_a_boot(fleet, nvml, unready):
    fleet.up()
    unready.touch()
    gpus = {"LD_LIBRARY_PATH": f"{nvml}:{unready.parent}", "STAND_IN_GPUS": fleet.folder}
    gpus.update(CUDA_VISIBLE_DEVICES="0,1", KFLEET_LOCK_DIR=fleet.folder)
    fleet.start_agent("hgx", env=gpus)
    client = fleet.start("run", "--json", "--repeat", 20, "--", "test", "!", "-e", unready)
    until(lambda: "802" in str(fleet.status("waiting")), "the reason for waiting")
    assert blocks(fleet, "hgx") == {"gpu_not_ready"}
    assert "Fabric Manager" in problems(fleet)["hgx"]["fix"]
    unready.unlink()
    assert outcomes(finish(client)[0]) == [("ok", "hgx")] * 20
    assert most_attempts(fleet) <= 1


def test_error_802_is_believed_only_if_the_agent_gets_it_too(agent, unready):
    agent.variables["LD_LIBRARY_PATH"] += f":{unready.parent}"
    agent.start("0")
    failing = f"echo '{ERROR_802}' >&2; exit 1"
    assert agent.report(agent.shell(failing))["status"] == "error"

    closed = agent.folder / "closed.GPU-0-standin"
    closed.write_text(ERROR_802)
    for assign in agent.trace, lambda: agent.shell(failing):
        unready.touch()
        agent.await_return(assign())
        assert agent.slot("0")["block_kind"] == "gpu_not_ready"
        assert "blocked" not in agent.slot("cpu0")
        closed.unlink(missing_ok=True)
        unready.unlink()
        agent.until(lambda: "blocked" not in agent.slot("0"))
        agent.settle()
        assert agent.report(agent.trace())["status"] == "ok"


def test_a_probe_that_met_error_802_is_made_again(agent, unready):
    agent.variables["LD_LIBRARY_PATH"] += f":{unready.parent}"
    closed = agent.folder / "closed.GPU-0-standin"
    closed.write_text(ERROR_802)
    unready.touch()
    agent.start("0")
    agent.until(lambda: "blocked" in agent.slot("0"))
    assert "802" in agent.offers("trace")["0"]["problem"]
    closed.unlink()
    unready.unlink()
    agent.until(lambda: "env" in agent.offers("trace")["0"])
    assert agent.report(agent.trace())["status"] == "ok"


def test_a_gpu_that_cannot_be_opened_gives_its_job_back_and_spares_its_peers(agent):
    agent.start("0,1")
    (agent.folder / "closed.GPU-0-standin").write_text("CUDA unknown error")
    agent.await_return(agent.trace(slot="0"))
    agent.settle()
    assert agent.offers("trace")["0"]["problem"] == "CUDA unknown error"
    assert agent.report(agent.trace(slot="1"))["status"] == "ok"


def supervisor_of(pid):
    while b"supervise" not in Path(f"/proc/{pid}/cmdline").read_bytes():
        pid = parent(pid)
    return int(pid)


def assign_script(agent, kind, script, **options):
    if kind == "trace":
        return agent.trace(script, **options)
    return agent.assign("run", {"command": ["env", "-i", sys.executable, "-c", script]}, **options)


@pytest.mark.parametrize("traps", [False, True])
def test_a_job_that_gets_sigterm_just_before_its_agent_is_given_back(agent, traps):
    agent.start()
    supervisor_too = "trap 'exit 1' TERM; kill $PPID;" if traps else ""
    token = agent.shell(f"echo $$ >{agent.folder}/pid; {supervisor_too} kill $$")
    pid = until(lambda: (agent.folder / "pid").exists() and (agent.folder / "pid").read_text())
    until(lambda: not Path(f"/proc/{int(pid)}").exists())
    agent.stop()
    agent.await_return(token)


@pytest.mark.parametrize("kind", ["run", "trace"])
def test_a_restart_ends_what_an_agent_and_its_supervisor_left(new_agent, kind):
    agent, neighbour = new_agent().start(), new_agent().start()
    spared = neighbour.gated("gate")
    neighbour.await_file("gate.began")
    assign_script(agent, kind, ESCAPE.format(agent.folder / "pid"))
    agent.await_file("pid")
    pid = (agent.folder / "pid").read_text()
    agent.process.send_signal(signal.SIGSTOP)
    os.kill(supervisor_of(pid), signal.SIGKILL)
    agent.kill()
    assert is_running(pid)
    agent.start()
    assert not is_running(pid)
    (neighbour.folder / "gate").touch()
    assert neighbour.report(spared)["status"] == "ok"


# A stand-in worker is quicker to start than its supervisor, so it waits for that.
STOP_SUPERVISOR = """
import os, signal, time
while not int(open(f"/proc/{os.getppid()}/fdinfo/3").read().split()[3], 8) & os.O_ASYNC:
    time.sleep(0.01)
os.kill(os.getppid(), signal.SIGSTOP)
"""


@pytest.mark.parametrize("kind", ["run", "trace"])
@pytest.mark.parametrize("end", ["timeout", "agent"])
def test_a_stopped_supervisor_still_ends_its_job(agent, kind, end):
    agent.start()
    mark = agent.folder / "pid"
    script = STOP_SUPERVISOR + ESCAPE.format(mark)
    if end == "timeout":
        token = time_out_after(
            agent,
            lambda s: assign_script(agent, kind, script, timeout_s=s),
            lambda _: mark.exists(),
        )
        assert agent.report(token)["status"] == "timeout"
        assert agent.report(agent.shell(f"test ! -e /proc/{mark.read_text()}"))["status"] == "ok"
    else:
        assign_script(agent, kind, script)
        agent.await_file("pid")
        pids = mark.read_text(), supervisor_of(mark.read_text())
        agent.kill()
        until(lambda: not any(map(is_running, pids)), seconds=30)


def test_a_job_may_end_while_its_supervisor_is_stopped(agent):
    assert agent.start().report(agent.shell("kill -STOP $PPID", timeout_s=600.0))["status"] == "ok"


def test_all_of_the_state_but_the_spool_may_be_deleted(agent):
    agent.start()
    (state,) = agent.folder.glob("home/agents/*")
    for _ in range(2):
        assert agent.report(agent.shell("touch file; rm file"))["status"] == "ok"
        assert agent.report(agent.trace("reply['retire'] = True"))["status"] == "ok"
        for path in set(state.iterdir()) - {state / "spool"}:
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()


DEEP = "import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')\n"


def test_a_tree_of_any_depth_is_removed(agent):
    agent.start()
    assert agent.report(assign_script(agent, "run", DEEP + "os.chmod('..', 0)"))["status"] == "ok"
    (trash,) = agent.folder.glob("home/agents/*/trash")
    agent.until(lambda: not any(trash.iterdir()))


def test_a_file_that_cannot_be_fetched_costs_only_itself(fleet):
    fleet.up()
    fleet.start_agent("a", prefix=("unshare", "--map-user=1000", "--map-group=1000"))
    script = (
        "echo 1 >a; truncate -s 3G big; echo 2 >closed; mkdir shut; chmod 0 closed shut; echo 3 >z"
    )
    out = fleet.folder / "out"
    (record,) = fleet.json("run", "--fetch=*", "--out-dir", out, "--", "sh", "-c", script, status=1)
    assert read(out) == {"a": "1\n", "z": "3\n"}
    lost = {file["path"]: file["skipped"] for file in record["files"] if file.get("skipped")}
    assert "limit of 2 GiB" in lost.pop("big")
    assert lost == dict.fromkeys(("closed", "shut"), "Permission denied")
    assert record["status"] == "error" and "cannot bring back 3 files" in record["error"]


@pytest.mark.parametrize(("quota", "sizes"), [(51, (20, 20, 20)), (3, (1, 4, 1))])
def test_files_past_the_quota_are_named_and_the_others_arrive(fleet, quota, sizes):
    fleet.up("a", files_quota_gb=quota / 1024)
    script = "; ".join(f"yes {n} | head -c {size * MB} >{n}" for n, size in enumerate(sizes))
    out = fleet.folder / "out"
    (record,) = fleet.json("run", "--fetch=*", "--out-dir", out, "--", "sh", "-c", script, status=1)
    (lost,) = [file for file in record["files"] if file.get("skipped")]
    assert record["status"] == "error" and "files_quota_gb" in lost["skipped"]
    arrived = {path.name: path.stat().st_size for path in out.iterdir()}
    assert arrived == {str(n): s * MB for n, s in enumerate(sizes) if str(n) != lost["path"]}


def test_a_file_that_was_evicted_before_the_fetch_costs_only_itself(fleet):
    fleet.up("a")
    batch = fleet.detach("run", "--fetch=*", "--", "sh", "-c", "echo 1 >a; echo 2 >b")
    fleet("wait", batch, "--out-dir", fleet.folder / "first")
    next(
        p for p in (fleet.state / "blobs").iterdir() if p.is_file() and p.read_text() == "1\n"
    ).unlink()
    done = fleet("wait", batch, "--out-dir", fleet.folder / "second", status=1)
    assert "cannot fetch a of job" in done.stderr
    assert read(fleet.folder / "second") == {"b": "2\n"}


def test_a_flipped_bit_in_the_spool_costs_one_result(agent):
    agent.forgets = False
    agent.start()
    tokens = [agent.shell(f"echo result {number}") for number in range(6)]
    agent.report(tokens[-1])
    agent.kill()
    (spool,) = agent.folder.glob("home/agents/*/spool")
    spool.write_bytes(spool.read_bytes().replace(b"result 1", b"result 3", 1))
    agent.reports, agent.forgets = {}, True
    agent.start()
    reports = [agent.report(token) for token in tokens]
    assert reports.pop(1)["interrupted"]
    assert [report["stdout"] for report in reports] == [b"result %d\n" % n for n in (0, 2, 3, 4, 5)]
    assert f"for attempt {tokens[1].hex()}, is damaged" in agent.stop()


def test_a_flipped_bit_in_the_cache_is_named_and_repaired(fleet):
    fleet.up("a")
    job = ("run", "--dir", make(fleet.folder / "work", {"in": "81"}), "--", "cat", "in")
    fleet(*job)
    (blob,) = [p for p in fleet.home.glob("**/blobs/*") if p.is_file() and p.read_bytes() == b"81"]
    blob.write_text("80")
    assert fleet(*job).stdout == blob.read_text() == "81"
    assert f"{blob.name} is damaged" in (fleet.folder / "a.log").read_text()


def test_only_the_job_that_takes_its_agent_down_fails(fleet):
    """The test plays Kubernetes, which kills the container and starts it again."""
    fleet.up("pod", slots=3)
    gate = Gate(fleet)
    batch = fleet.detach("run", "--axis", "N=1..3", *gate.job("{N}"))

    def run_out_of_memory():
        kill(fleet.agents["pod"])
        fleet.start_agent("pod", slots=3)

    for starts in 3, 6:
        gate.await_starts(starts)
        run_out_of_memory()
    for starts in 7, 8, 9:
        gate.await_starts(starts)
        if starts == 7:
            until(lambda: blocks(fleet, "pod") == {"job_alone"}, "the others to wait")
        assert len(gate.starts()) == starts
        run_out_of_memory() if gate.starts()[-1] == "2" else gate.open(gate.starts()[-1])
    records = fleet.json("wait", batch, status=1)
    assert {r["axes"]["N"]: r["status"] for r in records} == {1: "ok", 2: "crashed", 3: "ok"}
