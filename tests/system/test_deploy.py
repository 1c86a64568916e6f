"""`deploy` to real sshd hosts that have no systemd."""

import contextlib
import signal

import pytest
import yaml
from deploy_rig import faulty, next_release
from fleet_rig import Gate, await_state, finish
from rig import KFLEET, PYTHONS, RELEASE, Fleet, records_of, until
from sshd_rig import Network

PLAIN = {"plain": {"python": "/bin/false"}}


class Site(Fleet):
    """A fleet whose coordinator the hosts of a Network reach."""

    def __init__(self, folder):
        super().__init__(folder)
        self.network = Network(folder / "network")
        self.prefix = self.network.prefix
        admin, inside = self.state / "admin.yaml", f"tcp://{self.network.address}:7470"
        admin.write_text(admin.read_text().replace(self.address, inside))
        self.address = inside

    def add(self, name, **how):
        return self.network.add(name, env={"KFLEET_LOCK_DIR": self.folder}, **how)

    def serve(self, **settings):
        hosts = list(self.network.hosts)
        self.up(targets={"lab": {"hosts": hosts, "stacks": PLAIN, **settings}})

    def deploying(self, *argv, binary=RELEASE):
        flags = ("--json", "--ssh-config", self.network.config, "--binary", binary)
        return "deploy", *flags, *argv

    def deploy(self, *argv, status=0, **how):
        done = self(*self.deploying(*argv, **how), status=status)
        return {row["host"]: row for row in records_of(done.stdout)}

    def outcomes(self, *argv, **how):
        return [row["outcome"] for row in self.deploy(*argv, **how).values()]

    def identities(self):
        return [(host["boot"], host["executable"]) for host in self.status("host")]

    def agent_keys(self):
        return {k["name"]: k["public_key"] for k in self.json("keys") if k["role"] == "agent"}

    def close(self):
        try:
            self.network.close()
        finally:
            super().close()


@pytest.fixture
def site(tmp_path):
    with contextlib.closing(Site(tmp_path)) as made:
        yield made


def base(host):
    return host.home / ".local/share/kfleet/hosts" / host.name


def files_of(host):
    paths = (
        path for path in host.home.rglob("*") if "state" not in path.relative_to(host.home).parts
    )
    return {p: p.stat().st_ctime_ns for p in paths if p.is_file() and p.name != "agent.log"}


def agents_on(host):
    return [line for line in host.processes().values() if "/kfleet/" in line]


def test_three_hosts_from_nothing_through_an_upgrade_to_nothing(site):
    first = site.add("a")
    hosts = [first, site.add("b", key="rsa", host_keys=("rsa",)), site.add("c", jump=first)]
    site.serve()
    assert site.outcomes("--dry-run") == ["would install"] * 3
    assert not any(list(host.home.iterdir()) for host in hosts) and not site.agent_keys()

    assert site.outcomes() == ["installed"] * 3
    assert [host["state"] for host in site.status("host")] == ["online"] * 3
    for host in hosts:
        key = base(host) / "agent.yaml"
        secret = yaml.safe_load(key.read_text())["secret_key"].encode()
        assert key.stat().st_mode & 0o077 == 0
        assert not any(secret in p.read_bytes() for p in site.state.iterdir() if p.is_file())

    before = site.identities(), site.agent_keys(), [files_of(host) for host in hosts]
    assert site.outcomes() == ["unchanged"] * 3
    assert (site.identities(), site.agent_keys(), [files_of(host) for host in hosts]) == before

    gate, slots = Gate(site), sum(host["slot_count"] for host in site.status("host"))
    names = [f"job{number}" for number in range(3 * slots)]
    jobs = [{"run": list(gate.job(name)[1:])} for name in names]
    (site.folder / "sweep.yaml").write_text(yaml.safe_dump({"jobs": jobs}))
    sweep = site.start("sweep", "sweep.yaml", "--json")
    gate.await_starts(slots)
    newer = next_release(site.folder / "next", RELEASE)
    assert site.outcomes("--dry-run", binary=newer) == ["would upgrade"] * 3
    upgrade = site.start(*site.deploying(binary=newer))
    for host in hosts:
        await_state(site, host.name, "drained")
    assert site.identities() == before[0]
    gate.open()
    assert [row["outcome"] for row in finish(upgrade)[0]] == ["upgraded"] * 3
    records, _ = finish(sweep)
    assert sorted(record["stdout"].strip() for record in records) == sorted(names)
    assert sorted(gate.starts()) == sorted(names)  # each ran once
    assert {record["host"] for record in records} == {"a", "b", "c"}
    assert not set(sum(site.identities(), ())) & set(sum(before[0], ()))
    assert site.agent_keys() == before[1]

    assert site.outcomes("--remove", "--dry-run") == ["would remove"] * 3
    assert site.outcomes("--remove", "c") == ["removed"]
    assert sorted(site.agent_keys()) == ["a", "b"]
    assert site.outcomes("--remove", "lab") == ["removed", "removed", "unchanged"]
    assert not any(base(host).exists() or agents_on(host) for host in hosts)
    assert not site.agent_keys()


def test_a_broken_executable_leaves_the_old_agent_working(site):
    host = site.add("a")
    site.serve()
    silent = faulty(site.folder / "silent", RELEASE, "agent")
    row = site.deploy("--timeout", 1, binary=silent, status=1)["a"]
    assert row["outcome"] == "failed" and not agents_on(host)
    assert site.outcomes(binary=KFLEET) == ["installed"]

    before = site.identities()
    row = site.deploy(binary=faulty(site.folder / "dud", RELEASE, "--version"), status=1)["a"]
    assert "does not run there: this build is broken" in row["error"]
    assert site.identities() == before

    row = site.deploy("--timeout", 1, binary=silent, status=1)["a"]
    assert row["outcome"] == "rolled back" and "did not report" in row["error"]
    assert site.host("a")["executable"] == before[0][1]
    assert site.json("run", "--", "true")[0]["host"] == "a"
    assert site.outcomes("--remove") == ["removed"]


def test_drains_of_an_operator_outlast_an_upgrade(site):
    site.add("a")
    site.serve()
    site.deploy()
    site("drain", "a:cpu0", "--reason", "fan")
    assert site.outcomes(binary=next_release(site.folder / "next", RELEASE)) == ["upgraded"]
    site.coordinator.terminate()
    site.coordinator.wait()
    site.start_coordinator()
    await_state(site, "a", "online")
    assert site.host("a")["slots"][0]["reason"] == "fan, by admin"

    site("drain", "a", "--reason", "cables")
    assert site.outcomes() == ["upgraded"]
    assert (site.host("a")["state"], site.host("a")["reason"]) == ("drained", "cables, by admin")


def test_an_upgrade_that_is_cut_short_leaves_no_drain_but_the_operators(site):
    site.add("a")
    site.serve()
    site.deploy()
    gate, before = Gate(site), site.identities()
    site.detach("run", *gate.job())
    gate.await_starts(1)
    newer = next_release(site.folder / "next", RELEASE)

    def waiting_upgrade():
        process = site.start(*site.deploying(binary=newer))
        await_state(site, "a", "drained")
        return process

    upgrade = waiting_upgrade()
    upgrade.send_signal(signal.SIGINT)
    finish(upgrade, status=130)
    assert site.host("a")["state"] == "online" and site.identities() == before

    upgrade = waiting_upgrade()
    upgrade.kill()
    upgrade.wait()
    assert site.outcomes() == ["unchanged"] and site.host("a")["state"] == "online"
    assert not {"before", "kfleet.new"} & {p.name for p in base(site.network.hosts["a"]).iterdir()}

    upgrade = waiting_upgrade()
    site("drain", "a")
    gate.open()
    assert finish(upgrade)[0][0]["outcome"] == "upgraded"
    assert site.host("a")["state"] == "drained"


def test_hosts_that_are_dead_or_not_trusted_do_not_stop_the_rest(site):
    site.add("dead").stop()
    changed, new = site.add("changed"), site.add("new", known=False)
    changed.change_host_keys()
    site.add("good")
    site.serve()
    rows = site.deploy("--parallel", 2, status=1)
    assert [row["outcome"] for row in rows.values()] == ["failed"] * 3 + ["installed"]
    assert "refused" in rows["dead"]["error"] and "changed" in rows["changed"]["error"]
    assert not list(new.home.iterdir())
    outcomes = site.outcomes("--accept-new-host-keys", status=1)
    assert outcomes == ["failed", "failed", "installed", "unchanged"]
    assert not list(changed.home.iterdir()) and sorted(site.agent_keys()) == ["good", "new"]

    shown = site("deploy", "dead", "--ssh-config", site.network.config, status=1)
    assert shown.stdout.split()[-3:] == ["dead", "lab", "failed"] and "refused" in shown.stderr


def stand_in(host, name, script):
    (host.bin / name).write_text(f"#!/bin/sh\n{script}\n")
    (host.bin / name).chmod(0o755)


def test_hosts_are_checked_first(site):
    arm, other, right = site.add("arm"), site.add("other"), site.add("right")
    stand_in(arm, "uname", '[ "$1" = -m ] && echo riscv64 || /bin/uname "$@"')
    stand_in(other, "nvidia-smi", "echo NVIDIA A100-SXM4-80GB")
    stand_in(right, "nvidia-smi", "echo NVIDIA H100 PCIe; echo NVIDIA H100 PCIe")
    odd = "/no/it's $(touch ran); `touch ran`"
    stacks = {
        "good": {"python": PYTHONS[1], "env": {"ODD": odd}},
        "gone": {"python": odd},
        "bare": {"python": "/bin/true"},
    }
    site.serve(device="H100", stacks=stacks)
    rows = site.deploy("arm", "other", status=1) | site.deploy("right", "--dry-run")
    assert "riscv64" in rows["arm"]["error"] and "A100" in rows["other"]["error"]
    assert rows["right"]["gpus"] == "2 x NVIDIA H100 PCIe"
    gone, bare = rows["right"]["notes"]
    assert f"{odd} does not run" in gone and "has no PyTorch" in bare
    assert not any(list(host.home.iterdir()) for host in (arm, other, right))


def test_an_agent_comes_back_after_a_crash_and_a_revoked_key_is_replaced(site):
    host = site.add("a", port=2222)
    site.network.configure("a", Port=None, User=None, IdentityFile=None)
    key = site.network.key().relative_to(site.folder)
    site.serve(ssh={"user": host.user, "port": 2222, "identity_file": f"../{key}"})
    site.deploy()
    (boot, _), keys = site.identities()[0], site.agent_keys()
    assert host.signal(signal.SIGKILL, f"{base(host)}/kfleet agent")
    until(lambda: site.host("a")["boot"] not in (None, boot), "a new agent")

    site("revoke", "a")
    until(lambda: not agents_on(host), "the agent to give up")
    assert site.outcomes() == ["repaired"] and site.agent_keys() != keys


def test_a_name_that_is_enrolled_by_hand_is_left_alone(site):
    site.add("a")
    site.serve()
    site.key("a", "agent")
    assert "`kfleet revoke a`" in site.deploy(status=1)["a"]["error"]
    site.start_agent("a")
    assert "did not deploy" in site.deploy("--remove", status=1)["a"]["error"]
    assert site.host("a")["state"] == "online"


def test_bad_usage_is_refused_before_any_host_is_tried(fleet):
    fleet.up(targets={"lab": {"hosts": "node[1-2]"}})
    assert "did you mean 'node1'" in fleet("deploy", "nod1", status=2).stderr
    assert "executable" in fleet("deploy", "--binary", fleet.log, status=2).stderr
    user = ("--config", fleet.key("ann", "submit"))
    assert "--inventory" in fleet("deploy", *user, status=2).stderr
    fleet("deploy", *user, "--inventory", fleet.state / "fleet.yaml", status=4)
    for login in ({"usr": "ops"}, {"port": 0}, {"jump": "-oProxyCommand=x"}, {"user": "a;b"}):
        fleet.configure({"lab": {"hosts": "node1", "ssh": login}})
        assert "fleet.yaml:" in fleet("deploy", status=2).stderr
