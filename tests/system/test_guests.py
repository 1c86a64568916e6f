"""The socket by which an --ssh host's agent comes in gives it no more than an agent's rights."""

import msgpack
import pytest
import zmq


@pytest.fixture
def context():
    made = zmq.Context()
    yield made
    made.destroy(linger=0)


def ask(socket, message_type, body):
    socket.send(msgpack.packb({"v": 1, "type": message_type, "id": 1, "body": msgpack.packb(body)}))
    assert socket.poll(60_000)
    reply = msgpack.unpackb(socket.recv())
    return reply["type"], msgpack.unpackb(reply.get("body") or b"\x80")


def test_a_guest_cannot_submit_or_read(local, context):
    address = next(f["found"] for f in local.json("doctor") if f["check"] == "coordinator").split()[
        -1
    ]
    public, secret = zmq.curve_keypair()
    owner, guest, keyless = (context.socket(zmq.DEALER) for _ in range(3))
    owner.connect(address)
    key = {"name": "box", "role": "agent", "public_key": public.decode()}
    for refused in ({"role": "admin"}, {"name": "local"}):
        assert ask(owner, "enrol", {**key, **refused})[0] == "error"
    assert ask(owner, "enrol", key)[0] == "reply"

    guest.curve_serverkey = zmq.curve_public((local.home / "guests.key").read_bytes())
    guest.curve_publickey, guest.curve_secretkey = public, secret
    guest.connect(f"{address}-guests")
    assert ask(guest, "ping", {})[1]["name"] == "box"
    for message_type in ("submit", "use_stack", "results", "enrol"):
        assert ask(guest, message_type, {})[1]["code"] == "forbidden"

    handshake = keyless.get_monitor_socket(
        zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_DISCONNECTED
    )
    keyless.connect(f"{address}-guests")
    assert handshake.poll(60_000)
    assert int.from_bytes(handshake.recv()[:2], "little") != zmq.EVENT_HANDSHAKE_SUCCEEDED
