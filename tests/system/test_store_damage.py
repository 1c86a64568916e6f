"""Damage costs only what it hits, is named, and is never served."""

import collections
import os
import random
import shutil
import struct
import time

import msgpack
import pytest
from fleet_rig import await_log, await_state, stop
from http_rig import Site
from rig import kill, records_of, until
from store_rig import flip, sql
from test_backup import pieces_of
from wire import Peer, ScriptedAgent, submission

FLIPS = int(os.environ.get("KFLEET_TEST_FLIPS", "40"))


def relu(sizes):
    return ("torch.relu(X)", "--shape", "X=N", "--axis", f"N={sizes}")


def offer(agent, *versions):
    """Offers a stack for each version of PyTorch."""
    envs = {f"s{n}": {"device": "H100", "pytorch_version": v} for n, v in enumerate(versions)}
    offers = [
        {"stack": stack, "kind": "trace", "method": 1, "slots": [0], "env": env}
        for stack, env in envs.items()
    ]
    slots = [{"name": "0", "gpu_id": "GPU-a-0"}]
    agent.update(state={"slots": slots, "offers": offers, "first_stack": "s0"})
    agent.serve(0)


def measure(fleet, agent, sizes, us, *flags, **fields):
    """Each point takes a microsecond longer than the one before."""
    batch = fleet.detach("trace", *relu(",".join(map(str, sizes))), *flags)
    for number in range(len(sizes)):
        while not agent.waiting:
            agent.waiting = agent.assignments()
        result = msgpack.packb({"duration_us": us + number, "runs": 10})
        agent.update(reports=[agent.report(agent.waiting.pop(0), result=result, **fields)])
    agent.serve(0)
    return batch


@pytest.fixture
def site():
    return Site()


@pytest.fixture
def agent(fleet, site):
    fleet.up(lease_seconds=600, http=site.address)
    with ScriptedAgent(fleet.key("a", "agent")) as made:
        made.waiting = []
        offer(made, "2.8.0")
        yield made


def stop_all(fleet, agent):
    """The agent leaves first, or the next coordinator would wait for it."""
    agent.update(leaving=True)
    await_state(fleet, "a", "offline")
    stop(fleet.coordinator)


def durations(records):
    return [record["duration_us"] for record in records]


def in_the_time(store):
    flip(store, store.read_bytes().index(b"\xcb" + struct.pack(">d", 82.65)) + 2, 4)


def row_of_second(store):
    """Where the header of the second result's row ends."""
    ((key,),) = sql(store, "SELECT key FROM results WHERE id = 2")
    return store.read_bytes().index(key + b"traceok")


def in_the_rows_header(store):
    flip(store, row_of_second(store) - 1, 6)


def in_the_label(store):
    ((label,),) = sql(store, "SELECT label FROM results WHERE id = 2")
    sql(store, "UPDATE results SET label = ? WHERE id = 2", b"\xc3" + label[1:])


@pytest.mark.parametrize("damage", [in_the_time, in_the_rows_header, in_the_label])
def test_a_damaged_result_alone_is_named_and_measured_again(fleet, site, agent, damage):
    batch = measure(fleet, agent, [1, 2, 3], 81.65)
    stop_all(fleet, agent)
    damage(fleet.state / "cache.db")
    fleet.start_coordinator()
    # This is the first to meet it, and does so in the middle of a transaction.
    again = fleet.detach("trace", *relu("1,2,3"))
    assert fleet.batch(again)["cached"] == 2

    for env in {}, {"KFLEET_CONFIG": None, "KFLEET_HOME": fleet.state}:
        listed = fleet("results", "--json", env=env)
        assert durations(records_of(listed.stdout)) == [81.65, 83.65]
        assert "result 2 is damaged" in listed.stderr
    assert "its result 2 is damaged" in fleet("lookup", *relu(2), status=3).stderr
    statuses = [record["status"] for record in fleet.json("wait", batch, status=1)]
    assert statuses == ["ok", "error", "ok"]
    assert "result 2 is damaged" in fleet("cache", "export", "e").stderr
    assert "0 results; 2 already here" in fleet("cache", "import", "e").stdout
    assert fleet.log.read_text().count("result 2 in") == 1
    assert site.metrics()['kfleet_damaged_total{what="result"}'] == 1
    assert site.request("/healthz")[0] == 200

    fleet("cancel", again)
    with ScriptedAgent(fleet.key("a", "agent")) as back:
        back.waiting = []
        offer(back, "2.8.0")
        measure(fleet, back, [2], 7.0)
    assert durations(fleet.json("lookup", *relu(2))) == [7]
    fleet("cache", "stats")
    assert "pruned 3 results" in fleet("cache", "prune", "--older-than", "0s").stdout
    assert fleet.coordinator.poll() is None


@pytest.mark.parametrize("live", [False, True])
def test_a_waiting_job_that_is_damaged_fails_and_is_not_run(fleet, live):
    fleet.up("a")
    fleet("drain", "a")
    batch = fleet.detach("run", "--axis", "W=left,middle,right", "--", "echo", "={W}")
    if not live:
        stop(fleet.coordinator)
    store = fleet.state / "cache.db"
    ((request,),) = sql(store, "SELECT request FROM jobs WHERE id = 2")
    sql(store, "UPDATE jobs SET request = ? WHERE id = 2", request.replace(b"middle", b"muddle"))
    if not live:
        fleet.start_coordinator()
    fleet("resume", "a")
    records = fleet.json("wait", batch, status=1)
    assert sorted(r["stdout"] for r in records if r["status"] == "ok") == ["=left\n", "=right\n"]
    assert [r["flags"] for r in records if r["status"] != "ok"] == [["damaged"]]
    assert "job 2 in" in fleet.log.read_text()


def test_a_damaged_environment_is_made_whole_by_an_agent_that_has_it(fleet, agent):
    measure(fleet, agent, [1], 5.0)
    stop_all(fleet, agent)
    store = fleet.state / "cache.db"
    ((packed,),) = sql(store, "SELECT packed FROM environments")
    sql(store, "UPDATE environments SET packed = ?", packed.replace(b"2.8.0", b"2.9.0"))
    fleet.start_coordinator()
    assert fleet.json("results") == []
    assert fleet.json("trace", *relu(1))[0]["from_cache"]
    assert fleet.json("results")[0]["env"]["pytorch_version"] == "2.8.0"


def launch(fleet):
    """Gives whether the coordinator has started."""
    fleet.log.write_text("")
    fleet.start_coordinator(wait=False)
    while "listens on" not in fleet.log.read_text() and fleet.coordinator.poll() is None:
        time.sleep(0.005)
    return "listens on" in fleet.log.read_text()


def all_that_is_served(fleet, batches, items):
    """Maps each place in which a record or an output is served to what is served there."""
    served = {}
    with Peer(fleet.state / "admin.yaml") as peer:

        def ask(kind, **body):
            for _ in range(20):
                answer, reply = peer.ask(kind, body)
                if answer == "reply" or reply["code"] != "busy":
                    break
            return reply if answer == "reply" else {}

        def keep(place, page, field):
            for record in page.get("records", []):
                if "damaged" not in record.get("flags", []):
                    version = record["env"].get("pytorch_version")
                    served[place, version, record.get(field)] = record

        peer.send("ping")
        until(lambda: peer.socket.poll(50) or "not enrolled" in fleet.log.read_text(), "an answer")
        if not peer.socket.poll(0):
            return {}  # the flip was in this key, which is all that it costs
        peer.receive()
        again = submission(items)
        ask("submit", **again)
        page = ask("watch", batch=again["batch"])
        for record in page.get("records", []):
            record["batch"] = record["id"] = None
        keep("submit", page, "position")
        keep("lookup", ask("lookup", items=items), "position")
        keep("cache", ask("results"), "request")
        keep("history", ask("results", history=True, failures=True), "id")
        for batch in batches:
            keep(batch, ask("watch", batch=batch), "id")
        for job in 1, 2:
            served["logs", job] = ask("logs", job=job).get("output")
        ask("cache_stats")
        ask("batches")
        assert peer.ask("ping")
    return {place: what for place, what in served.items() if what}


def forms_of(record):
    """With a host's row goes the knowledge of when that host last had the record's environment."""
    if not isinstance(record, dict):
        return [record]
    rest = {name: value for name, value in record.items() if name != "env_seen_at"}
    return [record, rest, {**rest, "env_seen_at": None}]


def test_no_flipped_bit_changes_a_record_or_ends_the_coordinator(fleet, agent):
    """Half of the flips come before the coordinator starts, and half after."""
    sizes = range(1, 9)
    batches = [measure(fleet, agent, sizes, 80.5, output=b"a warning")]
    batches.append(measure(fleet, agent, sizes[:4], 60.5, "--fresh"))
    batches.append(measure(fleet, agent, sizes[:2], 40.5, "--fresh"))
    fleet("cache", "retract", "--batch", batches[-1])
    batches.append(measure(fleet, agent, sizes[6:], 20.5, "--fresh", disturbed=True))
    offer(agent, "2.8.0", "2.9.0")
    batches.append(measure(fleet, agent, sizes, 70.5, "--on", "pytorch=2.9"))
    batches.append(measure(fleet, agent, [99], 1.5, status="error", error="no"))
    with Peer(fleet.state / "admin.yaml") as peer:
        requests = [r["request"] for r in peer.call("watch", {"batch": batches[0]})["records"]]
    versions = "pytorch=2.8", "pytorch=2.9"
    items = [{"kind": "trace", "request": each, "on": on} for each in requests for on in versions]
    stop_all(fleet, agent)
    store = fleet.state / "cache.db"
    whole = store.read_bytes()

    def renew(path):
        for each in path.parent.glob("cache.db*"):
            each.unlink()
        path.write_bytes(whole)

    def look_up_locally():
        argv = ("lookup", "--json", *relu("1..8"), "--on", versions[0])
        done = fleet(*argv, env={"KFLEET_CONFIG": None}, status=None)
        assert done.returncode >= 0
        return {("local", r["position"]): r for r in records_of(done.stdout)}

    fleet.home.mkdir(exist_ok=True)
    renew(fleet.home / "cache.db")
    assert launch(fleet)
    sound = all_that_is_served(fleet, batches, items) | look_up_locally()
    places = collections.Counter(place[0] for place in sound)
    assert [places[name] for name in ("submit", "lookup", "cache", "local")] == [16, 16, 16, 8]

    # Most of the file is empty, and most of its first pages is the schema's text.
    used = [at for at in range(len(whole)) if any(whole[max(at - 2, 0) : at + 3])]
    outcomes = collections.Counter()
    for seed in range(FLIPS):
        rng = random.Random(seed)
        at, bit = rng.choice(used), rng.randrange(8)
        kill(fleet.coordinator)
        renew(store)
        renew(fleet.home / "cache.db")
        flip(fleet.home / "cache.db", at, bit)
        if seed % 2:
            assert launch(fleet)
            sql(store, "INSERT INTO ballast VALUES (0)")  # so that it forgets the pages it has read
        flip(store, at, bit)
        served = look_up_locally()
        if seed % 2 or launch(fleet):
            served |= all_that_is_served(fleet, batches, items)
            assert fleet.coordinator.poll() is None, seed
            outcomes["harmless" if len(served) == len(sound) else "cost some"] += 1
        else:
            assert fleet.coordinator.returncode in (1, 2) and "cache.db" in fleet.log.read_text()
            outcomes["refused at the start"] += 1
        for place, what in served.items():
            assert what in forms_of(sound.get(place)), (seed, at, bit, place)
    print(outcomes)
    assert outcomes["cost some"] > FLIPS / 5


def test_commits_that_were_lost_are_told_until_the_note_is_deleted(fleet, site):
    fleet.up(http=site.address)
    fleet.key("ann", "submit")
    log = fleet.state / "cache.db-wal"
    size = log.stat().st_size
    fleet.detach("run", "--", "true")
    fleet("revoke", "ann")
    kill(fleet.coordinator)
    os.truncate(log, size)
    for _ in range(2):
        fleet.start_coordinator()
        status, _, text = site.request("/healthz")
        assert status == 503 and "has lost its last 2 commits" in text
        assert site.metrics()["kfleet_store_commits_lost"] == 1
        fleet.detach("run", "--", "true")
        kill(fleet.coordinator)
    assert fleet.log.read_text().count("has lost its last") == 2
    fleet.start_coordinator()
    os.unlink(text.split()[-1])
    until(lambda: site.request("/healthz")[0] == 200, "health")
    kill(fleet.coordinator)
    fleet.start_coordinator()
    assert site.request("/healthz")[0] == 200


def test_damage_in_a_large_store_is_found_told_and_lived_with(fleet, site, agent):
    measure(fleet, agent, [1], 5.0)
    stop_all(fleet, agent)
    store = fleet.state / "cache.db"
    sql(store, "INSERT INTO ballast VALUES (zeroblob(260 << 20))")
    ((page,),) = sql(store, "SELECT rootpage FROM sqlite_master WHERE name = 'results_by_summary'")
    flip(store, (page - 1) * 4096, 7)
    fleet.start_coordinator()
    await_log(fleet.log, "is damaged")
    status, _, text = site.request("/healthz")
    assert status == 503 and "restore a backup" in text
    assert "is damaged" in fleet("lookup", *relu(2), status=1).stderr
    until(lambda: fleet("lookup", *relu(1), status=None).returncode == 0, "the sound result")
    assert site.metrics()["kfleet_store_damaged"] == 1
    stop(fleet.coordinator)
    store.unlink()


@pytest.mark.parametrize("how", ["deleted", "replaced", "overwritten", "log deleted"])
def test_a_store_that_goes_from_under_its_coordinator_is_refused(fleet, site, how):
    store, other = fleet.state / "cache.db", fleet.folder / "other.db"
    shutil.copyfile(store, other)
    fleet.key("ann", "read")
    fleet.up(http=site.address)
    batch = fleet.detach("run", "--", "true")
    if how == "replaced":
        store.rename(fleet.folder / "aside.db")
    if how.endswith("deleted"):
        os.unlink(f"{store}-wal" if how == "log deleted" else store)
    else:
        shutil.copyfile(other, store)
    for argv in ("run", "--detach", "--", "true"), ("backup", "b"):
        assert "while the coordinator ran" in fleet(*argv, status=1).stderr
    status, _, text = site.request("/healthz")
    assert status == 503 and "while the coordinator ran" in text
    assert not (fleet.folder / "b").exists()
    stop(fleet.coordinator)
    if how in ("replaced", "log deleted"):
        kept = fleet.folder / "aside.db" if how == "replaced" else store
        assert sql(kept, "SELECT uid FROM batches") == [(batch,)]


def test_one_machines_cache_may_be_deleted_under_its_coordinator(local):
    local("run", "--", "true")
    for path in local.home.glob("cache.db*"):
        path.unlink()
    await_log(local.home / "daemons.log", "while the coordinator ran")
    until(lambda: local("run", "--", "true", status=None).returncode == 0, "a new coordinator")
    assert sql(local.home / "cache.db", "SELECT status FROM records") == [("ok",)]


def test_a_second_coordinator_is_refused_although_the_lock_file_was_deleted(fleet):
    fleet.up()
    inventory = fleet.state / "fleet.yaml"
    inventory.write_text(inventory.read_text().replace(fleet.address, f"tcp://{Site().address}"))
    (fleet.state / "coordinator.lock").unlink()
    second = fleet("coordinator", "--config", inventory, status=1, timeout=30)
    assert "is running on" in second.stderr
    fleet("keys", "--config", fleet.key("ann", "admin"))


def test_a_damaged_blob_is_sent_again_and_reaches_no_job_and_no_backup(fleet, site):
    fleet.up("a", http=site.address)
    (work := fleet.folder / "w").mkdir()
    (work / "in").write_text("sound " * 1000)
    name = fleet.json("push", work)[0]["name"]
    blobs = [path for path in (fleet.state / "blobs").iterdir() if path.is_file()]
    (blob,) = (path for path in blobs if path.name != name)
    fleet("push", work)
    time.sleep(0.02)  # past the grain of a file's times
    for path in blobs:
        flip(path, 7)
    assert fleet.json("push", work)[0]["sent_files"] == 1
    assert blob.read_text() == "sound " * 1000

    flip(blob, 7)
    (record,) = fleet.json("run", "--workspace", name, "--", "cat", "in", status=1)
    assert "was damaged" in record["error"] and not record.get("stdout")
    assert fleet("run", "--dir", work, "--", "cat", "in").stdout == "sound " * 1000

    flip(blob, 7)
    assert f"blobs/{blob.name} was damaged, and is left out" in fleet("backup", "b").stderr
    paths = {piece.get("path") for piece in pieces_of((fleet.folder / "b").read_bytes())}
    assert f"blobs/{name}" in paths and f"blobs/{blob.name}" not in paths
    fleet("restore", "b", "new")
    assert site.metrics()['kfleet_damaged_total{what="file"}'] == 4


def test_a_stack_that_can_run_nothing_is_counted(fleet, site, agent):
    offers = [
        {"stack": stack, "kind": kind, "method": 1, "slots": [0], "problem": "it is missing"}
        for stack in ("plain", "image")
        for kind in agent.RESULTS
    ]
    del offers[0]["problem"]
    agent.update(state={"slots": [{"name": "cpu0"}], "offers": offers, "first_stack": "plain"})
    agent.serve(0)
    assert site.metrics()['kfleet_blocked_stacks{target="default"}'] == 1
