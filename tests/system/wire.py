"""Speaks the protocol directly, for what the command line would never send."""

import itertools
import os
from pathlib import Path

import msgpack
import yaml
import zmq

HANG_MS = 90_000


def envelope(kind, body=None, **fields):
    return msgpack.packb({"v": 1, "type": kind, "body": msgpack.packb(body or {}), **fields})


def run_item(*command, **fields):
    return {"kind": "run", "request": msgpack.packb({"command": command}), **fields}


def submission(items, **fields):
    return {"batch": os.urandom(8).hex(), "total": len(items), "items": items, **fields}


class Peer:
    """One connection, with the key in a file from `enrol`."""

    def __init__(self, key_file, **options):
        key = yaml.safe_load(Path(key_file).read_text())
        self.ids = itertools.count(1)
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        for name, value in {"linger": 0, "rcvtimeo": HANG_MS, **options}.items():
            setattr(self.socket, name, value)
        self.socket.curve_serverkey = key["coordinator_key"].encode()
        self.socket.curve_secretkey = key["secret_key"].encode()
        self.socket.curve_publickey = zmq.curve_public(key["secret_key"].encode())
        self.socket.connect(key["coordinator"])

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.socket.close()

    def send(self, kind, body=None):
        self.socket.send(envelope(kind, body, id=next(self.ids)))

    def receive(self):
        """The next message's type and body."""
        message = msgpack.unpackb(self.socket.recv())
        return message["type"], msgpack.unpackb(message.get("body", b"\x80"))

    def ask(self, kind, body=None):
        self.send(kind, body)
        return self.receive()

    def call(self, kind, body=None):
        answer, reply = self.ask(kind, body)
        assert answer == "reply", reply
        return reply


class ScriptedAgent(Peer):
    """An agent that claims GPUs and runs nothing. It sends no heartbeat: give it a long lease."""

    RESULTS = {"run": {"exit_code": 0}, "trace": {"duration_us": 5.0, "runs": 10}}

    def __init__(self, key_file, device="NVIDIA H100 80GB HBM3", gpus=1, method=1, version="0.0.1"):
        super().__init__(key_file)
        self.name = Path(key_file).stem
        self.session = {"boot": os.urandom(16), "session": 1}
        self.numbers = itertools.count(1)
        answer, self.welcome = self.ask("hello", {"version": version, **self.session})
        assert answer == "welcome", self.welcome
        slots = [
            {"name": str(n), "gpu_id": f"GPU-{self.name}-{n}", "device": device}
            for n in range(gpus)
        ]
        env = {"backend": "cuda", "gpu_arch": "sm_90", "device": device}
        offer = {"stack": "plain", "method": method, "env": env, "slots": list(range(gpus))}
        offers = [{**offer, "kind": kind} for kind in self.RESULTS]
        self.update(state={"slots": slots, "offers": offers, "first_stack": "plain"})
        self.call("ping")  # the state has been read

    def update(self, **news):
        self.send("update", {**self.session, "seq": next(self.numbers), **news})

    def assignments(self):
        while True:
            kind, orders = self.receive()
            assert kind == "orders", orders
            if "assign" in orders:
                return orders["assign"]

    def report(self, assignment, **fields):
        return {
            **{name: assignment[name] for name in ("token", "key", "env", "stack")},
            "gpu_id": f"GPU-{self.name}-{assignment['slot']}",
            "elapsed_ms": 10.0,
            "result": msgpack.packb(self.RESULTS[assignment["kind"]]),
            **fields,
        }

    def serve(self, jobs, **fields):
        while jobs > 0:
            assignments = self.assignments()
            self.update(reports=[self.report(each, **fields) for each in assignments])
            jobs -= len(assignments)
        self.send("ping")
        while self.receive()[0] != "reply":  # then the reports have been stored
            pass
