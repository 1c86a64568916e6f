"""A job that is timed on the CPU runs beside no other job of its agent."""

import os

import pytest
from rig import until


def waits(agent, slot, why):
    agent.until(lambda: why in agent.slot(slot).get("blocked", ""))


def test_a_cpu_trace_waits_for_earlier_jobs_and_holds_back_later_ones(agent):
    agent.start()
    order = agent.folder / "order"
    agent.gated("gate", "cpu1")
    agent.await_file("gate.began")
    note = f"time.sleep(0.2); file = open('{order}', 'a'); file.write('trace '); file.close()"
    trace = agent.trace(f"import time; {note}")
    later = agent.shell(f"echo later >> {order}", "cpu1")
    waits(agent, "cpu0", "waits for this host's other jobs")
    assert trace not in agent.started
    (agent.folder / "gate").touch()
    assert agent.report(trace)["status"] == agent.report(later)["status"] == "ok"
    assert order.read_text().split() == ["trace", "later"]


def test_a_probe_that_a_command_waits_for_has_a_cpu_trace_run_again(agent):
    agent.start()
    began = agent.machine / "began"
    trace = agent.trace(f"import time; Path('{began}').touch(); time.sleep(600)")
    agent.until(began.exists)
    other = {**agent.stack, "name": "other", "variables": [*agent.stack["variables"], "A=1"]}
    agent.order(checks=[{"id": 1, "stack": other, "kinds": ["trace"]}])
    agent.await_return(trace)
    agent.until(lambda: agent.checked)


def test_untimed_jobs_still_run_side_by_side(agent):
    agent.start()
    agent.gated("first", "cpu0"), agent.gated("second", "cpu1")
    agent.await_file("first.began"), agent.await_file("second.began")
    agent.until(lambda: len(agent.started) == 2)
    assert not agent.reports


def test_a_compile_is_alone_on_the_cpu_but_no_gpu_waits_for_it(agent):
    # A new file in agent.folder would have the compiler probed again.
    (agent.folder / "imports").touch()
    agent.start("0")
    pipe = agent.machine / "pipe.h"  # the compiler waits at it
    os.mkfifo(pipe)
    agent.gated("../before", "0")
    agent.await_file("../before.began")
    request = {"source": "k.cl", "text": "kernel void k() {}", "arch": "gfx90a", "runs": 1}
    first = agent.assign("compile.amd", {**request, "flags": ["-include", str(pipe)]}, "cpu0")
    second = agent.assign("compile.amd", request, "cpu1")
    waits(agent, "cpu1", "waits for this host's other jobs")
    (agent.machine / "before").touch()
    assert agent.report(agent.shell("true", "0"))["status"] == "ok"
    assert first in agent.started and second not in agent.started
    agent.order(forget=[first])
    agent.until(lambda: second in agent.started)


@pytest.fixture
def busy(fleet):
    """A fleet in which a compile has been taken back, since it waits for a command to end."""
    fleet.up(targets={"default": {"stacks": {"s": {"python": "/bin/false"}}}})
    fleet.start_agent("a", slots=3, env={"KFLEET_LOCK_DIR": fleet.folder})
    (fleet.folder / "k.cl").write_text("kernel void k() {}")
    fleet.detach("run", "--", "sh", "-c", f"until [ -e {fleet.folder}/gate ]; do sleep 0.05; done")
    until(fleet.running, "the command")
    batch = fleet.detach("compile", "k.cl", "--arch", "gfx90a", "--on", "gpu=cpu2")
    until(lambda: "timed on the CPU waits" in fleet("status").stdout, "the reason")
    return batch


def test_a_job_that_was_taken_back_runs_once_the_cpu_is_free(fleet, busy):
    (fleet.folder / "gate").touch()
    assert fleet.json("wait", busy)[0]["status"] == "ok"


def test_a_cancelled_job_holds_back_no_other(fleet, busy):
    fleet("cancel", busy)
    assert fleet("run", "--on", "gpu=cpu1", "--", "echo", "ran").stdout == "ran\n"
    assert fleet.running()
