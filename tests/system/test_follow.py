"""logs --follow."""

import json
import re

from fleet_rig import Gate
from rig import kill, until
from wire import Peer


def script(gate, text):
    """In it, `hold NAME` waits until the gate of that name is opened."""
    hold = f"hold() {{ until [ -e {gate.folder}/$1 ]; do sleep 0.02; done; }}; "
    return ("--", "sh", "-c", hold + text)


def test_a_waiting_job_is_followed_from_its_start_to_its_end(fleet):
    fleet.up()
    gate = Gate(fleet)
    text = r"echo one; hold 1; printf 'two\n\303' >&2; hold 2; printf '\251 three\n' >&2"
    fleet.detach("run", *script(gate, text))
    plain = fleet.start("logs", 1, "--follow", "--config", fleet.key("ann", "read"))
    lines = fleet.start("logs", 1, "--follow", "--json")
    fleet.start_agent("a")
    for step, line in enumerate(["one\n", "two\n"], 1):
        assert plain.stdout.readline() == line
        assert json.loads(lines.stdout.readline()) == {"job": 1, "output": line, "skipped": 0}
        gate.open(step)
    assert plain.communicate(timeout=90)[0] == "é three\n" and plain.returncode == 0
    assert json.loads(lines.communicate(timeout=90)[0])["output"] == "é three\n"

    assert fleet("logs", 1, "--follow").stdout == fleet("logs", 1).stdout == "one\ntwo\né three\n"
    assert "no job 2" in fleet("logs", 2, "--follow", status=2).stderr
    assert "not a table" in fleet("logs", 1, "--follow", "--csv", status=2).stderr
    for role in "agent", "join":
        with Peer(fleet.key(role, role)) as peer:
            assert peer.ask("follow", {"job": 1})[1]["code"] == "forbidden"
    with Peer(fleet.key("ann", "read")) as peer:
        for offset in -(2**63), -1, 2**63 - 1:
            question = {"job": 1, "host": "a", "live": {"attempt": b"x" * 16, "offset": offset}}
            until(lambda question=question: "over" in peer.call("follow", question)["live"])


def test_a_slow_reader_is_told_what_it_missed(local):
    gate = Gate(local)
    batch = local.detach("run", *script(gate, "echo first; hold 1; seq 3000000"))
    reader = local.start("logs", 1, "--follow")
    assert reader.stdout.readline() == "first\n"
    gate.open(1)
    local("wait", batch, "--json", status=None)
    shown, said = reader.communicate(timeout=90)
    skipped = sum(map(int, re.findall(r"skipped (\d+) bytes", said)))
    assert shown.startswith("1\n2\n") and shown.endswith("\n2999999\n3000000\n")
    assert len(shown) < 2 << 20
    assert len(shown) + skipped == sum(len(str(n)) + 1 for n in range(1, 3000001))


def test_a_secret_is_blotted_out_even_if_it_is_printed_in_halves(fleet):
    fleet.up("a")
    gate = Gate(fleet)
    text = 'echo "a $TOKEN"; printf "b\\n%.6s" $TOKEN; hold 1; echo ${TOKEN#??????}; printf hun'
    fleet.detach("run", "--env", "TOKEN=hunter2hunter2", *script(gate, text))
    reader = fleet.start("logs", 1, "--follow", "--config", fleet.key("ann", "read"))
    assert [reader.stdout.readline() for _ in range(2)] == ["a " + "*" * 14 + "\n", "b\n"]
    gate.open(1)
    assert reader.stdout.read() == "*" * 14 + "\nhun" and reader.wait(timeout=90) == 0


def test_following_outlasts_the_coordinator_and_the_agent_and_ends_with_a_cancel(fleet):
    fleet.up("a")
    gate = Gate(fleet)
    batch = fleet.detach("run", *script(gate, "echo one; hold 1; echo two; hold 2"))
    reader = fleet.start("logs", 1, "--follow")
    assert reader.stdout.readline() == "one\n"
    kill(fleet.coordinator)
    gate.open(1)
    fleet.start_coordinator()
    assert reader.stdout.readline() == "two\n"
    kill(fleet.agents["a"])
    fleet.start_agent("a")
    assert [reader.stdout.readline() for _ in range(2)] == ["one\n", "two\n"]
    fleet("cancel", batch)
    shown, said = reader.communicate(timeout=90)
    assert (shown, reader.returncode) == ("", 0) and "job 1 has started again, on a" in said
