"""Following, steering and explaining batches; draining; fairness; doctor."""

import signal

from fleet_rig import Gate, await_state, finish, outcomes, stop
from rig import kill, until
from wire import ScriptedAgent


def reason(fleet):
    (line,) = fleet.status("waiting")
    return line["reason"]


def test_a_detached_batch_is_listed_explained_and_waited_for(fleet):
    fleet.up("a")
    gate = Gate(fleet)
    batch = fleet.detach("run", "--name", "night", "--repeat", 3, *gate.job())
    (slot,) = until(fleet.running)
    assert (slot["host"], slot["slot"], slot["batch"]) == ("a", "cpu0", batch)
    assert "the 1 slot that can run it is busy" in fleet("status").stdout
    line = fleet.batch(batch)
    assert (line["name"], line["owner"], line["state"]) == ("night", "admin", "running")
    gate.open()
    records = fleet.json("wait", batch[:6])
    assert outcomes(records) == [("ok", "a")] * 3 and fleet.batch(batch)["state"] == "done"
    assert fleet("logs", records[0]["id"]).stdout == "job\n"
    assert "over already" in fleet("cancel", batch).stdout
    for command in "wait", "cancel", "retry", "results":
        assert "no batch 'nosuch'" in fleet(command, "nosuch", status=2).stderr


def test_cancel_frees_the_slot_and_retry_runs_only_what_is_left(fleet):
    fleet.up("a")
    gate = Gate(fleet)
    gate.open(1)
    client = fleet.start("run", "--json", "--repeat", 3, *gate.job("{repeat}"))
    gate.await_starts(2)
    (line,) = until(lambda: [line for line in fleet.json("batches") if line["done"]])
    fleet("cancel", line["batch"])
    records, said = finish(client, status=1)
    assert [record["status"] for record in records] == ["ok", "cancelled", "cancelled"]
    assert "cancelled with 2 jobs left" in said
    assert outcomes(fleet.json("run", "--", "true")) == [("ok", "a")]
    gate.open()
    again = fleet.json("retry", line["batch"])
    assert sorted(record["stdout"] for record in again) == ["2\n", "3\n"]
    assert "no failed or cancelled job" in fleet("retry", again[0]["batch"]).stderr


def test_retry_can_give_more_time(fleet):
    fleet.up("a")
    (record,) = fleet.json("run", "--timeout", 0.05, "--", "sleep", 0.5, status=1)
    assert record["status"] == "timeout"
    assert outcomes(fleet.json("retry", record["batch"], "--timeout", 600)) == [("ok", "a")]


def test_ctrl_c_cancels_a_run_but_not_a_wait(fleet):
    fleet.up("a")
    gate = Gate(fleet)
    gate.open(1)
    client = fleet.start("run", "--json", "--repeat", 2, *gate.job("{repeat}"))
    gate.await_starts(2)
    batch = fleet.json("batches")[0]["batch"]
    waiter = fleet.start("wait", "--json", batch)
    assert waiter.stdout.readline()
    waiter.send_signal(signal.SIGINT)
    assert "goes on" in finish(waiter, status=130)[1]
    assert fleet.batch(batch)["state"] == "running"
    client.send_signal(signal.SIGINT)
    assert f"cancelled batch {batch}" in finish(client, status=130)[1]
    until(lambda: fleet.batch(batch)["state"] == "cancelled" and not fleet.running())


def test_a_client_that_runs_out_of_patience_names_its_batch(fleet):
    fleet.up("a")
    gate = Gate(fleet)
    client = fleet.start("run", *gate.job(), env={"KFLEET_PATIENCE_SECONDS": 3})
    gate.await_starts(1)
    batch = fleet.json("batches")[0]["batch"]
    stop(fleet.coordinator)
    assert f"batch {batch} may still be running" in finish(client, status=4)[1]


def test_a_waiting_job_says_why(fleet):
    fleet.up()
    client = fleet.start("run", "--json", "--", "true")
    assert "waiting: no agent there has connected yet" in client.stderr.readline()
    fleet.start_agent("a")
    assert outcomes(finish(client)[0]) == [("ok", "a")]
    stop(fleet.agents["a"])
    await_state(fleet, "a", "offline")
    fleet.detach("run", "--", "true")
    assert reason(fleet) == "no agent that can run it is connected; a was"


def test_a_drain_lets_jobs_finish_and_outlasts_a_restart(fleet):
    fleet.up("a")
    gate = Gate(fleet)
    batch = fleet.detach("run", "--repeat", 3, *gate.job())
    gate.await_starts(1)
    assert "will finish" in fleet("drain", "a", "--reason", "fan").stdout
    waiter = fleet.start("drain", "a", "--wait")
    until(lambda: fleet.host("a")["busy"] == 1, "the queue to be taken back")
    assert waiter.poll() is None
    gate.open()
    assert "is idle" in waiter.communicate(timeout=90)[0]

    kill(fleet.coordinator)
    fleet.start_coordinator()
    await_state(fleet, "a", "drained")
    assert "a:cpu0 is drained (fan, by admin)" in reason(fleet) and len(gate.starts()) == 1
    fleet("resume", "a")
    assert outcomes(fleet.json("wait", batch)) == [("ok", "a")] * 3


def test_one_gpu_can_be_drained(fleet):
    fleet.up(lease_seconds=600)
    with ScriptedAgent(fleet.key("node", "agent"), gpus=2) as agent:
        fleet("drain", "node:0")
        assert "'node'" in fleet("drain", "nod", status=2).stderr
        assert "no GPU or slot '9'" in fleet("drain", "node:9", status=2).stderr
        batch = fleet.detach("run", "--repeat", 5, "--", "true")
        agent.serve(5)
        assert {record["gpu_id"] for record in fleet.json("wait", batch)} == {"GPU-node-1"}
        fleet("resume", "node:GPU-node-0")
        assert [slot["state"] for slot in fleet.host("node")["slots"]] == ["idle", "idle"]


def test_a_single_request_goes_first_and_users_share(fleet):
    fleet.up(lease_seconds=600)
    keys = {name: ("--config", fleet.key(name, "submit")) for name in ("ann", "bob", "cy")}
    with ScriptedAgent(fleet.key("a", "agent")) as agent:
        for user in "ann", "ann", "ann", "bob":
            fleet.detach("run", *keys[user], "--repeat", 40, "--", f"by-{user}")
        fleet.detach("run", *keys["cy"], "--", "by-cy")
        order = []
        while len(order) < 42:
            assignments = agent.assignments()
            order += [each["request"].split(b"by-")[1].decode() for each in assignments]
            agent.update(reports=[agent.report(each, elapsed_ms=1000.0) for each in assignments])
    assert order.index("cy") <= 2  # behind only what the agent held already
    assert abs(order.count("ann") - order.count("bob")) <= 4, order


def test_doctor_names_what_a_fleet_lacks(fleet):
    assert "cannot reach" in str(fleet.json("doctor", status=4))
    stacks = {"plain": {"python": "/no/such/python"}}
    fleet.up("a", targets={"t": {"hosts": "a b", "stacks": stacks}})

    def problems():
        return {f["check"]: f for f in fleet.json("doctor", status=1) if not f["ok"]}

    until(lambda: "t/plain trace" in problems(), "the probe")
    found = problems()
    assert set(found) == {"b", "t/plain trace"}
    assert "kfleet agent" in found["b"]["fix"]
    assert "/no/such/python" in found["t/plain trace"]["found"]
