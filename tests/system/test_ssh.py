"""The SSH layer against real sshd hosts, through libssh2 and through the system's ssh."""

import os
import pty
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest
from rig import ROOT, until
from sshd_rig import Network, make_key, public_key

DRIVER = ROOT / "build/sanitize/tests/ssh_driver"
FAILED = 200
KEY_FOR = {"libssh2": "ed25519", "OpenSSH": "rsa"}
HOSTILE = "a'b\"c $(touch x) `touch x` \\n \\c \\0101 %s !! ;|&\n\t* é \x01 -\\"
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def net(tmp_path):
    with Network(tmp_path) as network:
        yield network


@pytest.fixture(params=KEY_FOR)
def backend(request):
    return request.param


@pytest.fixture
def host(net, backend):
    return net.add("gpu", key=KEY_FOR[backend], sshd_config="RekeyLimit 2M")


def start(net, *argv, prefix=(), env=None, configured=True, **how):
    config = ("-F", net.config) if configured else ()
    command = [*net.prefix, *prefix, DRIVER, *config, *argv]
    reports = f"log_path={net.folder}/sanitizer"
    env = {"PATH": os.defpath, "ASAN_OPTIONS": reports, "UBSAN_OPTIONS": reports, **(env or {})}
    return subprocess.Popen(command, env=env, **{"stdin": subprocess.DEVNULL, **PIPES, **how})


def finish(process, status=0):
    """Gives what it printed, or its errors if it is meant to fail."""
    out, err = process.communicate(timeout=120)
    assert process.returncode == status, err[-2000:]
    return err if status else out


def drive(net, *argv, status=0, **how):
    return finish(start(net, *argv, **how), status)


def served_by(host):
    """The client of the last login, or None."""
    before, login, _ = host.log.read_text().rpartition("Accepted publickey")
    return before.rpartition("remote software version ")[2].split("_")[0] if login else None


@pytest.mark.parametrize(
    ("key", "host_keys", "expected"),
    [
        ("ecdsa", ["ecdsa"], "libssh2"),
        ("ed25519", ["rsa"], "OpenSSH"),
    ],
)
def test_key_types(net, key, host_keys, expected):
    host = net.add("gpu", key=key, host_keys=host_keys)
    assert drive(net, "gpu", "hostname") == "gpu\n"
    assert served_by(host) == expected


def test_scripts_give_their_output_and_status(net, host, backend):
    assert drive(net, "-w", HOSTILE, "gpu", "printf %s", "ls; printf %s") == HOSTILE * 2
    assert served_by(host) == backend
    assert drive(net, "gpu", "echo bad >&2; exit 255", status=255) == "bad\n"
    assert drive(net, "gpu", "kill -KILL $$", status=137) == ""
    flood = "yes | head -c 3000000"
    assert len(drive(net, "-f", DRIVER, "gpu", f"{flood}; {flood} >&2")) == 2**20
    assert "in time" in drive(net, "-t", "200", "gpu", "sleep 60", status=FAILED)


def test_a_joined_stream_is_clean_under_a_noisy_csh(net, backend):
    host = net.add("gpu", key=KEY_FOR[backend], shell="/bin/tcsh", sshd_config="RekeyLimit 2M")
    (host.home / ".cshrc").write_text("echo Welcome; sh -c 'echo noise >&2'\n")
    ours, theirs = socket.socketpair()
    data = os.urandom(6_000_000)
    with ours, theirs, ours.makefile("rb") as stream:
        process = start(net, "-j", "gpu", "cat; echo done >&2; exit 3", stdin=theirs)
        theirs.close()
        sender = threading.Thread(target=ours.sendall, args=(data,))
        sender.start()
        assert stream.read(len(data)) == data
        sender.join()
    assert finish(process, 3) == "done\n"


@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL], ids=["frozen", "dead"])
def test_a_lost_host_ends_a_join(net, host, fate):
    net.configure("gpu", ServerAliveInterval=2, ServerAliveCountMax=1)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = start(net, "-j", "gpu", "echo; exec cat", stdin=theirs)
        theirs.close()
        assert ours.recv(1) == b"\n"
        host.signal(fate, "sshd: tester")
        assert "connection was lost" in finish(process, FAILED)


def test_a_host_that_is_silent_or_down(net, host):
    net.configure("gpu", ConnectTimeout=1)
    host.sshd.send_signal(signal.SIGSTOP)
    assert "did not answer in time" in drive(net, "gpu", "true", status=FAILED)
    host.stop()
    assert "Connection refused" in drive(net, "gpu", "true", status=FAILED)


def test_an_unknown_key_is_refused_until_accepted(net, host, backend):
    net.known_hosts.write_text("")
    net.configure("gpu", HashKnownHosts="yes")
    assert "host key is not known" in drive(net, "gpu", "true", status=FAILED)
    assert served_by(host) is None
    drive(net, "-y", "gpu", "true")
    assert net.known_hosts.read_text().startswith("|1|")
    drive(net, "gpu", "true")
    assert served_by(host) == backend
    subprocess.run(net.ssh("gpu", "true"), check=True)


def test_a_changed_or_revoked_key_is_always_refused(net, host):
    net.configure("gpu", StrictHostKeyChecking="no")
    host.change_host_keys()
    assert "host key has changed" in drive(net, "-y", "gpu", "true", status=FAILED)
    net.known_hosts.write_text(f"* {public_key(net.key('ecdsa'))}\n")
    assert "host key has changed" in drive(net, "-y", "gpu", "true", status=FAILED)
    net.known_hosts.write_text(host.known_lines() + host.known_lines("@revoked *"))
    assert "host key is revoked" in drive(net, "-y", "gpu", "true", status=FAILED)
    assert served_by(host) is None


def test_forms_of_known_hosts(net):
    host = net.add("gpu")
    for lines, alias, expected in [
        ("nonsense\n" + host.known_lines("[10.77.*]:2222"), None, "libssh2"),
        (host.known_lines().splitlines()[1], None, "libssh2"),
        (host.known_lines(host.address), None, "OpenSSH"),
        (host.known_lines("rack1"), "rack1", "libssh2"),
    ]:
        net.known_hosts.write_text(lines)
        net.configure("gpu", HostKeyAlias=alias)
        drive(net, "gpu", "true")
        assert served_by(host) == expected


def test_a_user_certificate(net):
    authority, key = net.folder / "authority", net.folder / "certified"
    make_key(authority)
    make_key(key)
    subprocess.run(["ssh-keygen", "-qs", authority, "-Ia", "-ntester", f"{key}.pub"], check=True)
    host = net.add("gpu", sshd_config=f"TrustedUserCAKeys {authority}.pub")
    net.configure("gpu", IdentityFile=key)
    drive(net, "gpu", "true")
    assert served_by(host) == "OpenSSH"
    assert "login was refused" in drive(net, "-l", "other", "gpu", "true", status=FAILED)


def test_jump_hosts(net, backend):
    outer = net.add("outer")
    inner = net.add("inner", jump=outer)
    host = net.add("gpu", key=KEY_FOR[backend], jump=inner)
    assert drive(net, "gpu", "hostname") == "gpu\n"
    assert served_by(host) == backend
    net.configure("gpu", ProxyJump=None, ProxyCommand=f"ssh -F {net.config} -W %h:%p inner")
    assert drive(net, "gpu", "hostname") == "gpu\n"
    net.configure("outer", StrictHostKeyChecking="no")
    outer.change_host_keys()
    assert "key has changed" in drive(net, "-J", "outer,inner:2222", "gpu", "true", status=FAILED)


def test_an_encrypted_key_in_the_agent(net):
    host, key = net.add("gpu"), net.key("ecdsa", "sesame")
    net.configure("gpu", IdentityFile=key)
    assert "ssh-add" in drive(net, "gpu", "true", status=FAILED)
    askpass, path = net.folder / "askpass", net.folder / "agent"
    askpass.write_text("#!/bin/sh\necho sesame\n")
    askpass.chmod(0o755)
    agent = subprocess.Popen(["ssh-agent", "-Da", path], stdout=subprocess.DEVNULL)
    try:
        until(path.exists)
        env = {"SSH_AUTH_SOCK": path}
        asking = {**env, "SSH_ASKPASS": askpass, "SSH_ASKPASS_REQUIRE": "force"}
        subprocess.run([shutil.which("ssh-add"), "-q", key], env=asking, check=True)
        drive(net, "gpu", "true", env=env)
        assert served_by(host) == "libssh2"
    finally:
        agent.kill()
        agent.wait()


def test_questions_at_the_terminal(net):
    host = net.add("gpu")
    net.known_hosts.write_text("# no line end")
    net.configure("gpu", IdentityFile=net.key("ed25519", "sesame"))
    ours, theirs = pty.openpty()
    process = start(net, "-a", "gpu", "hostname", prefix=("setsid", "-cw"), stdin=theirs)
    os.close(theirs)
    with open(ours, "r+b", buffering=0) as terminal:
        for question, answer in [(b"no)? ", b"yes"), (b"ed: ", b"wrong"), (b"ed: ", b"sesame")]:
            shown = b""
            while not shown.endswith(question):
                shown += terminal.read(1)
            assert b"wrong" not in shown
            terminal.write(answer + b"\n")
        assert finish(process) == "gpu\n"
    assert served_by(host) == "libssh2"
    assert net.known_hosts.read_text().splitlines()[1] == host.known_lines().splitlines()[0]


def test_without_openssh_installed(net):
    host = net.add("gpu")
    (net.folder / "passwd").write_text(f"root:x:0:0::{net.folder}:/bin/sh\n")
    script = f'mount --bind {net.folder}/passwd /etc/passwd && PATH=/nowhere exec "$0" "$@"'
    how = {"prefix": ("unshare", "--mount", "sh", "-c", script), "configured": False}
    argv = ("-i", net.key(), f"ssh://tester@{host.address}:{host.port}", "hostname")
    assert "not known" in drive(net, *argv, status=FAILED, **how)
    assert drive(net, "-y", *argv, **how) == drive(net, *argv, **how) == "gpu\n"
    host.change_host_keys()
    assert "has changed" in drive(net, "-y", *argv, status=FAILED, **how)


def test_a_destination_is_never_an_option(net):
    for destination in ("-oProxyCommand=true", "user@-v", "a;b", "$(true)", ""):
        assert "not a valid destination" in drive(net, "--", destination, "true", status=FAILED)


def test_upload(net):
    host = net.add("gpu")
    user, uid, home, path = drive(net, "-u", "/bin/sh", "gpu").splitlines()
    assert (user, int(uid), home) == (host.user, host.uid, str(host.home))
    there = Path(path)
    first = there.stat().st_ino
    drive(net, "-u", "/bin/sh", "gpu")
    assert there.stat().st_ino == first
    there.write_bytes(b"cut short")
    for number in range(4):
        host.sh(f"touch -d 2020-01-0{number + 1} {there.parent}/kfleet-{number}")
    drive(net, "-u", "/bin/sh", "gpu")
    assert there.read_bytes() == Path("/bin/sh").read_bytes()
    assert set(os.listdir(there.parent)) == {there.name, "kfleet-2", "kfleet-3"}


def test_a_host_that_cannot_run_the_executable(net):
    host = net.add("gpu")
    assert "not a Linux executable" in drive(net, "-u", __file__, "gpu", status=FAILED)
    for program, script, advice in [
        ("getconf", "echo glibc 2.17", "the host has 2.17"),
        ("uname", "[ $1 = -s ] && echo Linux || echo s390x", "--binary"),
    ]:
        (host.bin / program).write_text(f"#!/bin/sh\n{script}\n")
        (host.bin / program).chmod(0o755)
        assert advice in drive(net, "-u", "/bin/sh", "gpu", status=FAILED)
