"""The inventory: checking it, reloading it, and what it makes of each host."""

import signal

import pytest
from fleet_rig import Gate, await_log, await_state, finish, outcomes
from rig import ROOT, until
from wire import ScriptedAgent

LISTEN = "listen: tcp://127.0.0.1:7470\n"
TARGET = LISTEN + "targets:\n  a:\n"


def test_the_example_is_valid(local):
    said = local("coordinator", "--config", ROOT / "configs/fleet.yaml", "--check").stdout
    assert "3 targets, 18 hosts" in said


@pytest.mark.parametrize(
    "text, line, words",
    [
        (LISTEN + "target: {}\n", 2, ["target", "'targets'"]),
        ("listen: 7470\ntargets: {a: {}}\n", 1, ["listen", "tcp://"]),
        ("targets: {a: {}}\n", 1, ["listen"]),
        (LISTEN, 1, ["targets"]),
        (LISTEN + "advertise: tcp://0.0.0.0:7470\ntargets: {a: {}}\n", 2, ["advertise"]),
        (LISTEN + "lease_seconds: 0\ntargets: {a: {}}\n", 2, ["lease_seconds"]),
        (TARGET + "    hosts: h[16-01]\n", 4, ["hosts", "rising"]),
        (TARGET + "    hosts: h[1-2\n", 4, ["hosts", "not closed"]),
        (TARGET + "    hosts: h[1-999][1-999][1-999]\n", 4, ["hosts", "4096"]),
        (TARGET + "    hosts:\n    - x\n    - a/b\n", 6, ["hosts", "a/b"]),
        (TARGET + "    hosts: h[1-3]\n  b:\n    hosts: h3\n", 6, ["hosts", "h3", "twice"]),
        (TARGET + "    gpus:\n", 4, ["gpus", "all"]),
        (TARGET + "    gpus: [0, -1]\n", 4, ["gpus", "-1"]),
        (TARGET + "    stacks:\n      s: {pyton: x}\n", 5, ["pyton", "'python'"]),
        (TARGET + "    stacks:\n      s:\n        python:\n", 6, ["python", "no path"]),
        (TARGET + "    stacks:\n      s: {env: {A: [1]}}\n", 5, ["A", "one value"]),
        (TARGET + "    hosts: x\n  a: {}\n", 5, ["a", "twice"]),
        (TARGET + "\thosts: x\n", 4, []),
    ],
)
def test_an_error_names_file_line_and_key(local, text, line, words):
    (local.folder / "bad.yaml").write_text(text)
    said = local("coordinator", "--config", "bad.yaml", "--check", status=2).stderr
    assert f"bad.yaml:{line}" in said
    assert all(word in said for word in words), said


def test_ranges_expand_and_each_host_learns_its_gpus_and_stacks(fleet):
    stacks = {
        "stable": {"python": "/opt/a/python"},
        "nightly": {"python": "/opt/b/python", "env": {"CUDA_HOME": "/opt/cuda"}},
    }
    h100 = {"hosts": "h[08-10,12]", "gpus": [6, 7], "stacks": stacks}
    fleet.up(targets={"H100": h100, "racks": {"hosts": ["r[1-2]n[1-2]", "spare"]}})
    hosts = {line["host"]: line["target"] for line in fleet.status("host")}
    assert hosts == {
        **dict.fromkeys(["h08", "h09", "h10", "h12"], "H100"),
        **dict.fromkeys(["r1n1", "r1n2", "r2n1", "r2n2", "spare"], "racks"),
    }
    with ScriptedAgent(fleet.key("h09", "agent")) as agent:
        assert agent.welcome["gpus"] == [6, 7] and not agent.welcome.get("all_gpus")
        assert agent.welcome["stacks"] == [
            {"name": "stable", "python": "/opt/a/python"},
            {"name": "nightly", "python": "/opt/b/python", "variables": ["CUDA_HOME=/opt/cuda"]},
        ]
    with ScriptedAgent(fleet.key("spare", "agent")) as agent:
        assert agent.welcome["all_gpus"] and "stacks" not in agent.welcome


def plain(colour, **target):
    return {**target, "stacks": {"plain": {"python": "/bin/false", "env": {"COLOUR": colour}}}}


def reload(fleet, logged, times=1):
    fleet.coordinator.send_signal(signal.SIGHUP)
    await_log(fleet.log, logged, times)


def colour(fleet, *flags):
    return fleet.json("run", *flags, "--", "printenv", "COLOUR")[0]["stdout"].strip()


def test_a_reload_takes_effect_and_a_bad_file_does_not(fleet):
    fleet.up("a", targets={"old": plain("red", hosts="a")})
    gate = Gate(fleet)
    client = fleet.start("run", "--json", *gate.job())
    gate.await_starts(1)

    (fleet.state / "fleet.yaml").write_text(f"listen: {fleet.address}\ntargets:\n  old: [\n")
    reload(fleet, "the inventory stays as it was")
    assert "fleet.yaml:" in fleet.log.read_text()
    assert fleet.host("a")["target"] == "old"

    fleet.configure({"new": plain("red", hosts="a b")})
    reload(fleet, "reloaded")
    await_state(fleet, "a", "online")
    assert (fleet.host("a")["target"], fleet.host("b")["state"]) == ("new", "absent")
    gate.open()
    assert outcomes(finish(client)[0]) == [("ok", "a")]
    assert gate.starts() == ["job"]

    fleet.configure({"new": plain("blue", hosts="a")})
    reload(fleet, "reloaded", 2)
    assert colour(fleet, "--on", "new") == "blue"
    assert "no target or host 'old'" in fleet("run", "--on", "old", "--", "true", status=2).stderr

    fleet.configure({"new": plain("blue")})
    reload(fleet, "reloaded", 3)
    assert "in no target" in fleet.host("a")["reason"]


def test_a_stack_can_be_used_as_soon_as_it_is_reloaded(fleet):
    target = plain("red")
    fleet.up("a", targets={"t": target})
    target["stacks"]["added"] = plain("green")["stacks"]["plain"]
    fleet.configure({"t": target})
    reload(fleet, "reloaded")
    assert colour(fleet, "--on", "stack=added") == "green"


def test_a_job_for_a_target_that_a_reload_removed_says_so(fleet):
    fleet.up(targets={"old": plain("red", hosts="a"), "other": {}})
    batch = fleet.detach("run", "--on", "old", "--", "true")
    fleet.configure({"other": {}})
    reload(fleet, "reloaded")
    until(lambda: "no target or host 'old'" in fleet.status("waiting")[0]["reason"])
    fleet("cancel", batch)


def test_a_host_with_another_device_is_reported_and_unused(fleet):
    targets = {"H100": {"hosts": "right wrong"}, "B200": plain("red", hosts="bare")}
    fleet.up("bare", targets=targets, lease_seconds=600)
    assert "it has no GPU, but target B200" in fleet.host("bare")["reason"]
    assert "it has no GPU" in fleet("run", "--on", "B200", "--", "true", status=2).stderr
    with ScriptedAgent(fleet.key("wrong", "agent"), "NVIDIA H200"):
        with ScriptedAgent(fleet.key("right", "agent")) as right:
            batch = fleet.detach("run", "--on", "H100", "--repeat", 6, "--", "true")
            right.serve(6)
            assert outcomes(fleet.json("wait", batch)) == [("ok", "right")] * 6
        wrong = fleet.host("wrong")
        assert wrong["state"] == "unfit" and "NVIDIA H200" in wrong["reason"]
        assert "wrong is not used" in fleet.log.read_text()


def test_a_second_coordinator_on_one_folder_is_refused(fleet):
    fleet.up()
    said = fleet("coordinator", "--config", fleet.state / "fleet.yaml", status=1).stderr
    assert "running" in said and fleet.json("batches") == []
