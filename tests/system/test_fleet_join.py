"""Join keys, and the agents that come and go by them."""

import os
import re
import signal
from urllib.request import ProxyHandler, build_opener

import yaml
import zmq
from fleet_rig import SHORT_LEASE, Gate, await_log, finish, outcomes, stop
from rig import MATMUL, free_port, kill, until
from wire import Peer, ScriptedAgent

PLAIN = {"stacks": {"plain": {"python": "/bin/false"}}}


def hosts(fleet):
    return {line["host"]: line["state"] for line in fleet.status("host")}


def key_names(fleet):
    return sorted(key["name"] for key in fleet.json("keys"))


def start_pod(fleet, name, state, becomes="online"):
    argv = ("--config", fleet.key("pods", "join"), "--name", name, "--state", state)
    pod = fleet.start("agent", *argv, "--cpu-slots", 1, log=fleet.folder / f"{state}.log")
    if becomes:
        until(lambda: hosts(fleet).get(f"pods@{name}") == becomes, name)
    return pod


def join(fleet, name, **fields):
    """Joins with a new key, and gives the answer and the key's file."""
    public, secret = (half.decode() for half in zmq.curve_keypair())
    with Peer(fleet.key("pods", "join")) as peer:
        answer = peer.ask("join", {"name": name, "public_key": public, **fields})[1]
    path = fleet.folder / f"joined-{os.urandom(4).hex()}.yaml"
    key = yaml.safe_load(fleet.key("pods", "join").read_text())
    path.write_text(yaml.safe_dump({**key, "secret_key": secret}))
    return answer, path


def test_a_join_key_makes_only_agents_of_its_own_name_and_target(fleet):
    fleet.up(targets={"default": PLAIN, "other": {"hosts": ["a", "pods@b"]}}, lease_seconds=600)
    fleet.key("pods@c", "agent")
    answer, key = join(fleet, "a", role="admin", target="other", joined_by="admin")
    assert (answer["name"], answer["target"], answer["joined_by"]) == ("pods@a", "default", "pods")
    with Peer(key) as peer:
        assert [peer.ask(name)[1]["code"] for name in ("keys", "join")] == ["forbidden"] * 2
    assert join(fleet, "a")[0]["code"] == "busy"
    for name in "b", "c", "d@e", "f g":
        assert join(fleet, name)[0]["code"] == "invalid", name
    taken = next(key["public_key"] for key in fleet.json("keys") if key["name"] == "admin")
    assert join(fleet, "h", public_key=taken)[0]["code"] == "key_in_use"
    assert key_names(fleet) == ["admin", "pods", "pods@a", "pods@c"]


def test_a_restarted_pod_gets_work_again_and_stays_drained(fleet):
    fleet.up()
    gate = Gate(fleet)
    pod = start_pod(fleet, "n1", "first")
    batch = fleet.detach("run", *gate.job())
    gate.await_starts(1)
    kill(pod)
    pod = start_pod(fleet, "n1", "first")
    gate.await_starts(2)
    successor = start_pod(fleet, "n1", "second", becomes=None)
    await_log(fleet.folder / "second.log", "another agent is pods@n1")
    stop(pod)
    gate.await_starts(3)
    gate.open()
    assert outcomes(fleet.json("wait", batch)) == [("ok", "pods@n1")]

    fleet("drain", "pods@n1")
    stop(successor)
    until(lambda: key_names(fleet) == ["admin", "pods"], "its key to go")
    assert hosts(fleet) == {}
    start_pod(fleet, "n1", "third", becomes="drained")


def test_a_forgotten_agent_joins_again_until_its_join_key_is_revoked(fleet):
    fleet.up(lease_seconds=SHORT_LEASE)
    pod = start_pod(fleet, "n1", "pod")
    assert join(fleet, "never-comes")[0]["name"] == "pods@never-comes"
    pod.send_signal(signal.SIGSTOP)
    until(lambda: key_names(fleet) == ["admin", "pods"], "their keys to go")
    pod.send_signal(signal.SIGCONT)
    assert outcomes(fleet.json("run", "--", "true")) == [("ok", "pods@n1")]

    fleet("revoke", "pods")
    assert pod.wait(timeout=90) == 4
    assert key_names(fleet) == ["admin"] and hosts(fleet) == {}
    said = fleet("agent", "--config", fleet.key("pods", "join"), status=4).stderr
    assert "refused this key" in said


def test_an_empty_target_serves_the_cache_of_its_last_environment(fleet):
    http = f"127.0.0.1:{free_port()}"
    fleet.up(lease_seconds=600, http=http)

    def leave(agent):
        agent.update(leaving=True)
        until(lambda: hosts(fleet) == {}, "the agent to be removed")

    with ScriptedAgent(join(fleet, "old")[1]) as agent:
        fleet.detach("trace", *MATMUL)
        agent.serve(1)
        leave(agent)
    stop(fleet.coordinator)
    fleet.start_coordinator()
    assert [record["from_cache"] for record in fleet.json("trace", *MATMUL)] == [True]
    with build_opener(ProxyHandler({})).open(f"http://{http}/metrics") as page:
        offline = re.findall(r'^kfleet_agents.*"offline".* (.+)', page.read().decode(), re.M)
    assert offline == ["0"]

    with ScriptedAgent(join(fleet, "new")[1], device="NVIDIA H200") as agent:
        on_old = ("lookup", *MATMUL, "--on", "device=H100")
        until(lambda: fleet(*on_old, status=None).returncode == 3, "the old one to be dropped")
        leave(agent)
    assert "H200" in fleet("lookup", *MATMUL, status=3).stderr


def test_a_job_that_is_signalled_just_before_its_agent_has_not_failed(fleet):
    fleet.up()
    pod = start_pod(fleet, "n1", "first")
    mark = fleet.folder / "signalled"
    script = "test -e $0 || { touch $0; kill $$; }"
    client = fleet.start("run", "--json", "--", "sh", "-c", script, mark)
    until(mark.exists, "the job to be signalled")
    stop(pod)
    start_pod(fleet, "n2", "second")
    assert outcomes(finish(client)[0]) == [("ok", "pods@n2")]
    assert outcomes(fleet.json("run", "--", "false", status=1)) == [("error", "pods@n2")]
