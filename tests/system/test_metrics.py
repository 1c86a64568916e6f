"""/metrics and /healthz follow what the fleet does, and the example rules fit them."""

import contextlib
import re
import subprocess

from fleet_rig import (
    SHORT_LEASE,
    Gate,
    Namespace,
    await_log,
    await_state,
    fill_disk,
    finish,
    start_on_small_disk,
    stop,
)
from http_rig import Site
from rig import MATMUL, ROOT, until
from wire import ScriptedAgent

RULES = ROOT / "configs/prometheus/alerts.yaml"


def above_zero(metrics, family):
    """By the values of their labels."""
    return {
        " ".join(re.findall(r'="((?:[^"\\]|\\.)*)"', series)): value
        for series, value in metrics.items()
        if series.partition("{")[0] == family and value
    }


def test_the_queue_and_the_outcomes_follow_the_jobs(fleet):
    site, gate = Site(), Gate(fleet)
    fleet.up("a", http=site.address)
    batch = fleet.detach("run", "--repeat", 5, *gate.job("{repeat}"))
    until(fleet.running, "a job to start")
    metrics = site.metrics()
    assigned = metrics['kfleet_jobs_assigned{kind="run"}']
    assert 1 <= assigned < 5 and above_zero(metrics, "kfleet_jobs_waiting") == {"run": 5 - assigned}
    assert above_zero(metrics, "kfleet_cpu_slots") == {"default running": 1}
    assert metrics["kfleet_batches_unfinished"] == 1 and metrics["kfleet_oldest_batch_age_seconds"]

    fleet("cancel", batch)
    fleet("wait", batch, status=1)
    fleet("run", "--repeat", 2, "--", "true")
    fleet("run", "--", "false", status=1)
    fleet("run", "--timeout", 0.3, *gate.job(), status=1)
    stop(fleet.agents["a"])
    await_state(fleet, "a", "offline")
    metrics = site.metrics()
    ended = {"run cancelled": 5, "run ok": 2, "run error": 1, "run timeout": 1}
    assert above_zero(metrics, "kfleet_jobs_total") == ended
    assert above_zero(metrics, "kfleet_agents") == {"default offline": 1}
    for family in "jobs_waiting", "jobs_assigned", "batches_unfinished", "agent_versions":
        assert not above_zero(metrics, f"kfleet_{family}")
    assert metrics['kfleet_job_turnaround_seconds_sum{kind="run"}'] >= 0.3
    assert metrics["kfleet_store_commit_seconds_count"] and metrics["kfleet_store_size_bytes"]
    assert list(above_zero(metrics, "kfleet_build_info")) == fleet("--version").stdout.split()[1:]


def test_cache_hits_latency_and_gpu_states(fleet):
    site = Site()
    targets = {"H100": {"hosts": ["a", "b", "c"]}, "spare": {}}
    fleet.up(targets=targets, http=site.address, lease_seconds=600)
    trace = ("trace", "--json", *MATMUL, "--on", "H100")
    with ScriptedAgent(fleet.key("a", "agent"), gpus=4) as agent:
        client = fleet.start(*trace)
        agent.serve(1, elapsed_ms=2000.0)
        finish(client)
        fleet(*trace)
        fleet(*trace)
        fleet("drain", "a:3")
        with ScriptedAgent(fleet.key("b", "agent"), device="NVIDIA L4", gpus=2):
            metrics = site.metrics()
    assert above_zero(metrics, "kfleet_jobs_total") == {"trace ok": 3}
    assert above_zero(metrics, "kfleet_cache_hits_total") == {"trace": 2}
    assert above_zero(metrics, "kfleet_job_run_seconds_sum") == {"trace": 2}
    buckets = [metrics[f'kfleet_job_run_seconds_bucket{{kind="trace",le="{s}"}}'] for s in (1, 2.5)]
    assert buckets == [0, 1]
    hosts = {"H100 online": 1, "H100 unfit": 1, "H100 absent": 1}
    assert above_zero(metrics, "kfleet_agents") == hosts
    gpus = {"H100 idle": 3, "H100 drained": 1, "H100 unfit": 2}
    assert above_zero(metrics, "kfleet_gpus") == gpus
    assert metrics['kfleet_agents{target="spare",state="online"}'] == 0


def test_8000_slots_and_odd_versions_make_few_series(fleet):
    site = Site()
    fleet.up(http=site.address, lease_seconds=600)
    empty = site.metrics()
    versions = ['1"} 7\nforged{a="\\', "x" + "é" * 500, *map(str, range(30))]
    with contextlib.ExitStack() as agents:
        for number, version in enumerate(versions):
            key = fleet.key(f"h{number:02}", "agent")
            agents.enter_context(ScriptedAgent(key, gpus=250, version=version))
        metrics = site.metrics()
    assert above_zero(metrics, "kfleet_gpus") == {"default idle": 8000}
    counted = above_zero(metrics, "kfleet_agent_versions")
    assert counted[r"1\"} 7\\x0aforged{a=\"\\"] == 1 and counted["other"] == 16
    assert max(map(len, counted)) < 100 and len(metrics) == len(empty) + 17


def test_a_full_disk_is_unhealthy_and_counts_no_job_twice(fleet):
    site, gate = Site(), Gate(fleet)
    fleet.configure(http=site.address, lease_seconds=SHORT_LEASE)
    with Namespace("mount") as inside:
        start_on_small_disk(fleet, inside)
        fleet.start_agent("a")
        client = fleet.start("run", "--json", *gate.job())
        until(fleet.running, "the job to start")
        fill_disk(fleet, inside)
        gate.open()
        await_log(fleet.log, "is full")
        status, _, reason = site.request("/healthz")
        assert status == 503 and "is full" in reason
        metrics = site.metrics()
        assert metrics["kfleet_store_writable"] == metrics["kfleet_store_free_bytes"] == 0
        assert metrics["kfleet_store_failures_total"] and "kfleet_batches_unfinished" not in metrics
        assert not above_zero(metrics, "kfleet_jobs_total")

        inside.sh(f"rm {fleet.state}/filler")
        finish(client)
        assert site.request("/healthz")[0] == 200
        assert above_zero(site.metrics(), "kfleet_jobs_total") == {"run ok": 1}


def test_the_rules_fire_when_they_should():
    subprocess.run(["promtool", "check", "rules", RULES], check=True)
    cases = ROOT / "tests/data/prometheus/alerts_test.yaml"
    subprocess.run(["promtool", "test", "rules", cases], check=True)
    assert all(name in cases.read_text() for name in re.findall(r"alert: (\w+)", RULES.read_text()))


def test_the_rules_and_the_manual_name_the_metrics_that_are_served(fleet):
    site = Site()
    fleet.up(http=site.address)
    served = set(re.findall(r"# TYPE (kfleet_\w+)", site.request("/metrics")[2]))
    assert set(re.findall(r"kfleet_\w+", RULES.read_text())) <= served
    assert set(re.findall(r"`(kfleet_\w+)`", (ROOT / "docs/monitoring.md").read_text())) == served
