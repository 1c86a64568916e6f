"""Hosts that allow one session at a time, or that have only an IPv6 address."""

import sys

from rig import until
from test_ssh import KEY_FOR, backend, drive, net, served_by, start  # noqa: F401

# ruff: noqa: F811

# A link that delivers in bursts, so that a session's end and the next one's start arrive together.
BURSTS = """
import os, socket, sys, threading, time
link = socket.create_connection((sys.argv[1], int(sys.argv[2])))
def down():
    while data := link.recv(65536):
        os.write(1, data)
    os._exit(0)
threading.Thread(target=down, daemon=True).start()
while not time.sleep(0.05) and (data := os.read(0, 65536)):
    link.sendall(data)
"""


def test_one_session_at_a_time(net, backend):
    host = net.add("gpu", key=KEY_FOR[backend], sshd_config="MaxSessions 1")
    (net.folder / "bursts.py").write_text(BURSTS)
    net.configure("gpu", ProxyCommand=f"{sys.executable} {net.folder}/bursts.py %h %p")
    assert drive(net, "gpu", *["hostname"] * 5) == "gpu\n" * 5
    log = host.log.read_text()
    assert served_by(host) == backend and log.count("Accepted publickey") == 1


def test_a_host_that_allows_no_session(net, backend):
    net.add("gpu", key=KEY_FOR[backend], sshd_config="MaxSessions 0")
    assert "refuses to run commands" in drive(net, "gpu", "true", status=200)


def test_the_login_of_the_system_ssh_ends_with_a_killed_kfleet(net):
    host = net.add("gpu", key="rsa")
    process = start(net, "gpu", "touch began; exec sleep 100")
    until((host.home / "began").exists, "the command")
    process.kill()
    process.communicate()
    until(lambda: "sshd: tester" not in str(host.processes()), "the login to end")


def test_a_name_with_only_an_ipv6_address(net, backend):
    host = net.add("gpu", key=KEY_FOR[backend], sshd_config="ListenAddress [::]:2200")
    net.space.sh("ip address add fd77::1/64 dev to1 nodad")
    host.space.sh("ip address add fd77::2/64 dev eth0 nodad")
    (net.folder / "hosts").write_text("fd77::2 six\n")
    net.known_hosts.write_text(host.known_lines("[six]:2200"))
    net.configure("gpu", HostName="six", Port=2200)
    script = f'mount --bind {net.folder}/hosts /etc/hosts && exec "$0" "$@"'
    seen = drive(net, "gpu", "echo $SSH_CLIENT", prefix=("unshare", "--mount", "sh", "-c", script))
    assert seen.startswith("fd77::1 ") and served_by(host) == backend
