"""The daemons that start by themselves."""

import os
import shutil
import signal
import sqlite3
from pathlib import Path

from rig import MATMUL, is_running, until


def daemons(user, role="coordinator"):
    """The ids of the processes that serve this user's home."""
    wanted = [f"embedded-{role}".encode(), bytes(user.home)]
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cmdline").read_bytes().split(b"\0")[1:3] == wanted:
                found.append(int(process.name))
        except OSError:
            continue
    return found


def test_commands_started_at_once_get_one_coordinator(local):
    commands = [local.start("run", "--", "echo", number) for number in range(6)]
    assert [command.communicate()[0] for command in commands] == [f"{n}\n" for n in range(6)]
    assert len(daemons(local)) == len(daemons(local, "agent")) == 1
    assert local("stop").stdout == "stopped\n"
    assert daemons(local) == daemons(local, "agent") == []
    assert local("stop").stdout == "nothing was running\n"


def test_reading_starts_no_daemon(local):
    local("lookup", *MATMUL, status=3)
    assert local("results").stdout == "" and daemons(local) == []
    local("trace", *MATMUL)
    local("stop")
    assert local.json("lookup", *MATMUL)[0]["from_cache"] and len(local.json("results")) == 1
    assert daemons(local) == []


def test_they_leave_when_idle_but_not_while_a_batch_runs(local):
    local.env["KFLEET_IDLE_SECONDS"] = "0.5"
    batch = local.detach("run", "--", "sh", "-c", f"echo >> {local.folder}/tally; sleep 2")
    until(lambda: not daemons(local) and not daemons(local, "agent"), "the daemons to leave")
    assert local.json("results", batch)[0]["status"] == "ok"
    assert (local.folder / "tally").read_text() == "\n"


def test_a_newer_executable_replaces_them_and_an_older_does_not(local):
    older, newer = local.executable, shutil.copy(local.executable, local.folder / "kfleet")
    os.utime(newer, (0, os.stat(older).st_mtime + 60))
    local("batches")
    first = daemons(local)
    local.executable = str(newer)
    local("batches")
    second = daemons(local)
    local.executable = older
    local("run", "--", "true")
    assert len(second) == 1 and first != second == daemons(local)


def test_a_command_outlives_either_daemon(local):
    for role in ("coordinator", "agent"):
        mark = local.folder / role
        script = f"[ -e {mark} ] && echo again || {{ touch {mark}; sleep 600; }}"
        command = local.start("run", "--", "sh", "-c", script)
        until(mark.exists)
        os.kill(daemons(local, role)[0], signal.SIGKILL)
        assert command.communicate(timeout=120)[0] == "again\n" and command.returncode == 0


def test_ctrl_c_cancels_the_batch_and_keeps_the_old_output_file(local):
    pid, out = local.folder / "pid", local.folder / "out.json"
    out.write_text("old")
    command = local.start("run", "-o", out, "--", "sh", "-c", f"echo $$ > {pid}; exec sleep 600")
    job = int(until(lambda: pid.exists() and pid.read_text()))
    command.send_signal(signal.SIGINT)
    assert "cancelled batch" in command.communicate()[1] and command.returncode == 130
    until(lambda: not is_running(job), "the job to be killed")
    assert local.json("batches")[0]["state"] == "cancelled"
    assert [path.read_text() for path in local.folder.glob("*out.json*")] == ["old"]


def test_a_store_from_a_later_release_is_refused_untouched(local):
    local("batches")
    local("stop")
    store = local.home / "cache.db"
    connection = sqlite3.connect(store)
    connection.execute("PRAGMA user_version = 999")
    connection.close()
    before = store.read_bytes()
    assert "upgrade kfleet" in local("run", "--", "true", status=4).stderr
    assert "upgrade kfleet" in local("lookup", *MATMUL, status=1).stderr
    assert store.read_bytes() == before
