"""Messages that are wrong, repeated or never read, and the example client."""

import random
import re
import subprocess
import sys
from pathlib import Path

import msgpack
import zmq
from fleet_rig import Gate, await_log, finish, outcomes
from rig import ROOT
from wire import Peer, ScriptedAgent, envelope, run_item, submission

MIB = 1 << 20
TRUE = run_item("true")


def submit(*items, **fields):
    return [envelope("submit", submission(list(items), **fields))]


def request(**fields):
    return {"kind": "run", "request": msgpack.packb(fields)}


BAD_MESSAGES = [
    ([b""], "invalid", "one frame"),
    ([envelope("ping"), envelope("ping")], "invalid", "one frame"),
    ([b"\xc1"], "invalid", "malformed"),
    ([envelope("ping")[:-3]], "invalid", "malformed"),
    ([envelope("ping") + b"\x00"], "invalid", "malformed"),
    ([b"\xdd\xff\xff\xff\xff"], "invalid", "malformed"),
    ([b"\x91" * 100_000 + b"\x00"], "invalid", "malformed"),
    ([msgpack.packb({"type": "ping"})], "invalid", "malformed"),
    ([envelope("ping", v=2)], "version", "protocol 2"),
    ([envelope("teleport")], "version", "teleport"),
    ([envelope("ping", padding=bytes(4 * MIB))], "limit", "4 MiB"),
    ([envelope("watch", {"batch": 7})], "invalid", "batch"),
    ([envelope("hello")], "forbidden", "role submit"),
    (submit(TRUE, request(command=["true"], priority=9)), "version", "priority"),
    (submit({**TRUE, "kind": "bake"}), "version", "bake"),
    (submit(request(command=7)), "invalid", "command"),
    (submit(request(command=[""])), "invalid", "empty"),
    (submit({**TRUE, "timeout_s": -1}), "invalid", "time-out"),
    (submit(TRUE, batch="../../etc"), "invalid", "hex"),
    (submit(TRUE, total=1_000_001), "limit", "1,000,000"),
    (submit(TRUE, total=9, offset=5), "invalid", "does not follow"),
    (submit(*[TRUE] * 1001), "limit", "1000"),
]


def test_bad_messages_are_refused_and_logged_and_disturb_nobody(fleet):
    fleet.up("a")
    gate = Gate(fleet)
    bystander = fleet.start("run", "--json", *gate.job())
    gate.await_starts(1)
    with Peer(fleet.key("mal", "submit")) as peer:
        for frames, code, words in BAD_MESSAGES:
            peer.socket.send_multipart(frames)
            kind, refusal = peer.receive()
            assert (kind, refusal["code"]) == ("error", code) and words in refusal["text"], refusal
            assert f"from mal at 127.0.0.1: {refusal['text']}" in fleet.log.read_text()
        assert peer.call("ping", {"from_a_later_release": 1})["name"] == "mal"

        with peer.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as events:
            peer.socket.send(bytes(5 * MIB))
            assert events.poll(90_000), "a frame far past the limit ends its connection"
            peer.socket.disable_monitor()
    gate.open()
    assert outcomes(finish(bystander)[0]) == [("ok", "a")]
    assert gate.starts() == ["job"] and len(fleet.json("batches")) == 1


def test_extreme_values_in_any_field_are_answered(fleet):
    fleet.up("a")
    batch = fleet.json("run", "--", "true")[0]["batch"]
    numbers = "after cursor limit job offset total wait_ms older_than_ms".split()
    kinds = "status batches watch results logs cache_stats failures cache_retract submit".split()
    choose = random.Random(1).choice
    with Peer(fleet.state / "admin.yaml") as peer:
        for kind in [*kinds, "cache_prune"]:
            for _ in range(20):
                body = {name: choose([-(2**63), -1, 0, 1, 2**63 - 1]) for name in numbers}
                body.update(batch=batch, gpu_id="", items=[TRUE])
                assert peer.ask(kind, body)[0] in ("reply", "error")
    assert outcomes(fleet.json("run", "--", "true")) == [("ok", "a")]


def peak_memory(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


def test_a_client_that_never_reads_does_not_grow_the_coordinator(fleet):
    fleet.configure()
    # The sanitizer would otherwise hold on to 256 MiB that has been freed.
    fleet.start_coordinator(
        env={"ASAN_OPTIONS": fleet.env["ASAN_OPTIONS"] + ":quarantine_size_mb=1"}
    )
    batch = fleet.detach("run", "--", "sh", "-c", "yes | head -c 400000")
    before = peak_memory(fleet.coordinator)
    with Peer(fleet.key("deaf", "read"), rcvhwm=1, sndhwm=0) as deaf:

        def flood(times):
            for _ in range(1000):
                deaf.send("watch", {"batch": batch, "wait_ms": 30000})
            deaf.send("the-end")
            await_log(fleet.log, "the-end", times)

        flood(1)  # these wait for the record, and all fall due at once
        fleet.start_agent("a")
        assert len(fleet.json("wait", batch)[0]["stdout"]) == 400000
        flood(2)
        assert peak_memory(fleet.coordinator) - before < 150 * MIB  # it asked for 800 MB


def test_a_resent_batch_makes_no_second(fleet):
    fleet.up("a")
    gate = Gate(fleet)
    gate.open()
    first = submission([run_item(*gate.job("one")[1:])], total=2)
    second = {**first, "offset": 1, "items": [run_item(*gate.job("two")[1:])]}
    with Peer(fleet.key("ann", "submit")) as ann, Peer(fleet.key("bob", "submit")) as bob:
        replies = [ann.call("submit", chunk) for chunk in (first, first, second, first, second)]
        assert [reply["received"] for reply in replies] == [1, 1, 2, 2, 2]
        assert len(fleet.json("wait", first["batch"])) == 2
        assert ann.call("submit", first)["done"] == 2
        assert bob.ask("submit", first)[1]["code"] == "forbidden"
    assert sorted(gate.starts()) == ["one", "two"] and len(fleet.json("batches")) == 1


def test_an_agent_is_believed_only_about_its_own_attempts(fleet):
    fleet.up(lease_seconds=600)
    with ScriptedAgent(fleet.key("a", "agent")) as a, ScriptedAgent(fleet.key("b", "agent")) as b:
        batch = fleet.detach("run", "--on", "a", "--", "true")
        (assignment,) = a.assignments()
        b.update(reports=[b.report(assignment)])
        assert b.receive()[1]["forget"] == [assignment["token"]]
        assert fleet.batch(batch)["done"] == 0
        a.update(reports=[a.report(assignment, result=b"\xc1")])
        (record,) = fleet.json("wait", batch, status=1)
        assert record["status"] == "error" and "a sent a bad result" in record["error"]


def test_an_update_before_any_hello_is_reset(fleet):
    fleet.up()
    with Peer(fleet.key("a", "agent")) as peer:
        assert peer.ask("update", {"seq": 1, "state": {"slots": [{"name": "0"}]}})[0] == "reset"
    assert fleet.host("a")["slots"] == []


def test_an_agent_with_another_method_gets_no_such_job(fleet):
    fleet.up(lease_seconds=600)
    with ScriptedAgent(fleet.key("a", "agent"), method=99):
        assert "a knows method 99 of run, not 1" in fleet("run", "--", "true", status=2).stderr


def test_the_example_client_submits_a_job_and_reads_its_result(fleet):
    fleet.up("a")
    client = [sys.executable, ROOT / "configs/examples/client.py", fleet.key("ann", "submit")]
    done = subprocess.run(
        [*client, "sh", "-c", "echo out; echo err >&2; exit 3"], capture_output=True, timeout=180
    )
    assert (done.returncode, done.stdout) == (3, b"out\n") and done.stderr.startswith(b"err\n")
    assert fleet.json("batches")[0]["owner"] == "ann"


def test_the_protocol_page_names_every_message_and_field():
    page = set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", read("docs/protocol.md")))))
    tables = [f"messages/{name}" for name in "message batch admin session matching_slots".split()]
    tables += ["messages/parts", "messages/live"]
    tables += "offer files record env item kinds/run kinds/profile".split()
    source = "".join(read(f"proto/{name}.c") for name in tables)
    names = re.findall(r"KF_FIELD\w*\(\w+, (\w+)", source)
    names += re.findall(r'X\(\w+, "(\w+)"', read("proto/messages/message.h"))
    assert len(names) > 200 and set(names) - page == set()


def read(path):
    return (ROOT / path).read_text()
