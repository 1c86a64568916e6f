"""`deploy` where another deploy is at work, or where an earlier fleet's agent is."""

import shutil

from deploy_rig import faulty, next_release
from fleet_rig import Gate, await_state, finish, stop
from rig import RELEASE
from test_deploy import agents_on, base, site  # noqa: F401

# ruff: noqa: F811


def replace_the_coordinators_key(site, address):
    """As docs/security.md says."""
    export = site.folder / "results.export"
    site("cache", "export", export)
    stop(site.coordinator)
    shutil.rmtree(site.state)
    site.address = address
    site("init", site.state, "--listen", address)
    site.serve()
    site("cache", "import", export)


def test_after_the_coordinators_key_is_replaced(site):
    kept, removed = site.add("a"), site.add("b")
    site.serve()
    site.deploy()
    old_keys, old_file = site.agent_keys(), (base(kept) / "agent.yaml").read_text()
    replace_the_coordinators_key(site, site.address)

    silent = faulty(site.folder / "silent", RELEASE, "agent")
    assert site.outcomes("a", "--timeout", 1, binary=silent, status=1) == ["rolled back"]
    assert (base(kept) / "agent.yaml").read_text() == old_file and not site.agent_keys()
    assert site.outcomes("a") == ["repaired"] and site.agent_keys()["a"] != old_keys["a"]
    assert site.json("run", "--", "true")[0]["host"] == "a"
    assert site.outcomes("b", "--remove") == ["removed"]
    assert not base(removed).exists() and not agents_on(removed)

    # A fleet at another address may still be at work.
    replace_the_coordinators_key(site, site.address.replace("7470", "7480"))
    for flags in ((), ("--remove",)):
        assert "--take-over" in site.deploy("a", *flags, status=1)["a"]["error"]
    assert site.outcomes("a", "--take-over") == ["repaired"]
    assert site.host("a")["state"] == "online"


def test_the_second_of_two_deploys_is_refused(site):
    host = site.add("a", key="rsa", sshd_config="MaxSessions 1")
    site.serve()
    site.deploy()
    gate = Gate(site)
    site.detach("run", *gate.job())
    gate.await_starts(1)
    first = site.start(*site.deploying(binary=next_release(site.folder / "next", RELEASE)))
    await_state(site, "a", "drained")
    for flags in ((), ("--remove",)):
        error = site.deploy(*flags, status=1)["a"]["error"]
        assert "another deploy is at work there, by tester from 10.77." in error
        assert (base(host) / "kfleet.new").exists()
    assert site.outcomes("--dry-run") == ["unchanged"]
    assert site.host("a")["state"] == "drained"

    host.drop_connections()  # the first one takes the lock again when it needs the host
    gate.open()
    assert finish(first)[0][0]["outcome"] == "upgraded"
    assert not list(host.home.glob(".kfleet-deploy*"))


def test_a_deploy_that_reaches_a_host_after_another_keeps_its_key(site):
    slow, host = site.add("slow"), site.add("a")
    site.serve()
    gate = Gate(site)
    (slow.bin / "nvidia-smi").write_text(
        f"#!/bin/sh\necho slow >>{gate.ledger}\nuntil [ -e {gate.folder}/all ]; do sleep 0.05; done"
    )
    (slow.bin / "nvidia-smi").chmod(0o755)
    late = site.start(*site.deploying("--parallel", 1))
    gate.await_starts(1)
    assert site.outcomes("a", binary=next_release(site.folder / "next", RELEASE)) == ["installed"]
    key = (base(host) / "agent.yaml").read_text()
    gate.open()
    assert finish(late)[0][1]["outcome"] == "upgraded"
    assert (base(host) / "agent.yaml").read_text() == key
