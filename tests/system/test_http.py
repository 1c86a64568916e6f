"""The HTTP port: when it is open, what it refuses, and its bounds."""

import contextlib
import os
import signal
import socket
from pathlib import Path

import pytest
from fleet_rig import await_log, stop
from http_rig import Site
from rig import children, is_running, until

MOST_CONNECTIONS = 64


@pytest.fixture
def site(fleet):
    made = Site()
    fleet.up(http=made.address)
    return made


def reply_to(site, data):
    with site.connect() as peer:
        peer.sendall(data)
        return peer.makefile("rb").readline()


def is_closed(peer):
    try:
        return peer.recv(1, socket.MSG_DONTWAIT) == b""
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


def idle_peer(site):
    peer = site.connect()
    peer.settimeout(None)
    return peer


def test_it_serves_only_its_pages_and_only_for_reading(site):
    assert site.request("/healthz?from=probe")[::2] == (200, "ok\n")
    assert site.request("/metrics")[1]["Content-Type"].startswith("text/plain; version=0.0.4")
    for path in "/../fleet.yaml", "/metrics/", "/<script>", "*":
        status, _, text = site.request(path)
        assert status == 404 and "/metrics" in text and "script" not in text
    for method in "POST", "PUT", "DELETE", "OPTIONS":
        status, headers, _ = site.request("/metrics", method)
        assert (status, headers["Allow"]) == (405, "GET, HEAD")
    with site.connect() as peer:
        peer.sendall(b"HEAD /healthz HTTP/1.1\r\n\r\n")
        head, body = peer.makefile("rb").read().split(b"\r\n\r\n")
    assert b" 200 " in head and b"Content-Length: 3\r\n" in head and body == b""


def test_bad_and_oversized_requests_are_refused(site):
    for data, status in (
        (b"\x00\xff nonsense\r\n\r\n", b" 400 "),
        (b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 9000 + b"\r\n\r\n", b" 400 "),
        (b"POST /healthz HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n", b" 413 "),
    ):
        assert status in reply_to(site, data)
    for _ in range(2 * MOST_CONNECTIONS):
        with site.connect() as impatient:
            impatient.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
    assert site.request("/healthz")[0] == 200


@pytest.mark.parametrize(
    "start", [b"GET /metrics HTTP/1.1\r\n", b"GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n"]
)
def test_bytes_without_end_close_the_connection_and_stall_nothing(fleet, site, start):
    with site.connect() as peer, pytest.raises(ConnectionError):
        peer.sendall(start + b"\r\n")
        for _ in range(64):
            peer.sendall(b"1" * 2**20)
    assert site.request("/healthz")[0] == 200 and fleet.json("batches") == []


def test_idle_and_slow_peers_are_dropped_and_keep_nobody_out(fleet, site):
    descriptors = Path(f"/proc/{fleet.coordinator.pid}/fd")
    before = len(list(descriptors.iterdir()))
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(idle_peer(site)) for _ in range(3 * MOST_CONNECTIONS)]
        assert site.request("/healthz")[0] == 200
        assert site.request("/healthz")[0] == 200  # by now the dropped ones are closed
        assert sum(not is_closed(peer) for peer in peers) <= MOST_CONNECTIONS

        def dribble():
            with contextlib.suppress(ConnectionError):
                peers[-1].send(b"G")
            return all(map(is_closed, peers))

        until(dribble, "the slow peer to be dropped")
        until(lambda: len(list(descriptors.iterdir())) <= before, "the descriptors to be closed")


def test_pages_have_a_strict_policy_and_a_bad_query_is_explained(site):
    for path in "/", "/report", "/fleet.json", "/absent":
        policy = site.request(path)[1]["Content-Security-Policy"]
        assert policy.startswith("default-src 'none';") and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
    for query, advice in (
        ("batch=%3Cb%3E", "there is no batch '<b>'"),
        ("batch=--help", "there is no batch '--help'"),
        ("on=pytroch%3D2", "did you mean 'pytorch'"),
        ("state=elsewhere", "It takes: batch baseline on"),
        ("batch", "batch needs a value"),
        ("on=", "on needs a value"),
        ("batch=a&batch=b", "takes only one batch"),
        ("baseline=a&on=cpu&baseline=a", "takes only one baseline"),
        ("&".join(["on=arch%3Dcpu"] * 17), "takes up to 16 of on"),
        ("&".join(["on=arch%3Dcpu"] * 16 + ["batch=absent"]), "there is no batch 'absent'"),
    ):
        status, headers, text = site.request(f"/report?{query}")
        assert (status, headers.get_content_type()) == (400, "text/plain") and advice in text
    status, headers, text = site.request("/report", "HEAD")
    assert (status, text) == (200, "") and int(headers["Content-Length"]) > 10_000


def test_reports_that_hang_are_few_and_stall_nothing(fleet, site):
    def reports():
        return children(fleet.coordinator.pid)

    def ask():
        peer = stack.enter_context(site.connect())
        peer.sendall(b"GET /report HTTP/1.1\r\n\r\n")
        return peer

    # A report reads the user's peaks, and so waits for as long as they are a pipe with no writer.
    peaks = fleet.folder / ".config/kfleet/peaks.yaml"
    peaks.parent.mkdir(parents=True)
    os.mkfifo(peaks)
    with contextlib.ExitStack() as stack:
        waiting = [ask(), ask()]
        until(lambda: len(reports()) == 2, "both reports to start")
        waiting[0].sendall(b"more than was asked for")
        status, headers, _ = site.request("/report")
        assert (status, headers["Refresh"]) == (503, "3") and len(reports()) == 2
        assert site.request("/fleet.json")[0] == 200 and fleet.json("batches") == []

        # These push the two out, and their reports end with them.
        for _ in range(MOST_CONNECTIONS):
            stack.enter_context(idle_peer(site))
        until(lambda: not reports(), "the reports to be ended")

        peer = ask()
        os.kill(until(reports)[0], signal.SIGKILL)
        assert b" 500 " in peer.makefile("rb").readline()
        ask()
        (last,) = until(reports)
        stop(fleet.coordinator)
        assert not is_running(last)


def test_it_is_off_until_configured_and_follows_a_reload(fleet):
    first, second = Site(), Site()
    fleet.up()
    assert "HTTP" not in fleet.log.read_text()

    def reload(times, **settings):
        fleet.configure(**settings)
        fleet.coordinator.send_signal(signal.SIGHUP)
        await_log(fleet.log, "reloaded", times)

    reload(1, http=first.address)
    reload(2, http=fleet.address[len("tcp://") :])
    assert "`http` stays as it was" in fleet.log.read_text()
    assert first.request("/healthz")[0] == 200
    with first.connect():
        reload(3, http=second.address)
    assert second.request("/healthz")[0] == 200
    reload(4)
    for closed in first, second:
        with pytest.raises(ConnectionRefusedError):
            closed.connect()


def test_metrics_only_withholds_what_users_ran(fleet):
    site = Site()
    fleet.up(http=site.address, metrics_only=True)
    pages = ("/", "/fleet.json", "/report", "/metrics", "/healthz")
    assert [site.request(page)[0] for page in pages] == [404, 404, 404, 200, 200]


def test_a_bad_or_taken_address_stops_the_coordinator(fleet):
    start = ("coordinator", "--config", fleet.state / "fleet.yaml")
    for address in "7471", ":7471", "[]:1", "::1:7471", "http://localhost:7471", "localhost:70000":
        fleet.configure(http=address)
        assert "fleet.yaml:2: http: " in fleet(*start, "--check", status=2).stderr
    fleet.configure(http="[::1]:7471")
    fleet(*start, "--check")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        fleet.configure(http=f"127.0.0.1:{taken.getsockname()[1]}")
        assert "cannot serve HTTP on 127.0.0.1:" in fleet(*start, status=1).stderr
