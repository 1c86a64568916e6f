"""A real agent, with the test playing its coordinator, so that it decides what happens when."""

from __future__ import annotations

import contextlib
import hashlib
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable, Dict

import msgpack
import zmq
from rig import KFLEET, until

Body = Dict[str, Any]
STAND_INS = Path(__file__).parent / "stand_ins"


def build_nvml(folder: Path) -> Path:
    source, library = STAND_INS / "nvml.c", folder / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return folder


class Scripted:
    """`folder` holds all that it makes. Those with one `machine` share GPUs and locks."""

    def __init__(self, nvml: Path, folder: Path, machine: Path) -> None:
        self.program, self.folder, self.machine = KFLEET, folder, machine
        folder.mkdir()
        self._socket = zmq.Context.instance().socket(zmq.ROUTER)
        public, self._socket.curve_secretkey = zmq.curve_keypair()
        self._socket.curve_server = True
        port = self._socket.bind_to_random_port("tcp://127.0.0.1")
        self.config = folder / "agent.yaml"
        self.config.write_text(
            f'coordinator: "tcp://127.0.0.1:{port}"\ncoordinator_key: "{public.decode()}"\n'
            f'name: scripted\nrole: agent\nsecret_key: "{zmq.curve_keypair()[1].decode()}"\n'
        )
        self.config.chmod(0o600)
        python = folder / "python"
        python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{STAND_INS}/python.py" "$@"\n')
        python.chmod(0o700)
        (folder / "version").write_text("2.1")
        self.stack = {"name": "s", "python": str(python), "variables": [f"STAND_IN_TORCH={folder}"]}
        self.welcome: Body = {"stacks": [self.stack], "all_gpus": True, "heartbeat_ms": 5000}
        self.variables = {
            "PATH": "/usr/bin:/bin",
            "KFLEET_HOME": str(folder / "home"),
            "KFLEET_LOCK_DIR": str(machine),
            "LD_LIBRARY_PATH": str(nvml),
            "STAND_IN_GPUS": str(machine),
        }
        self.refusal: Body | None = None
        self.forgets = True
        self.hellos: list[Body] = []
        self.state: Body = {}
        self.started: list[bytes] = []
        self.returned: list[bytes] = []
        self.checked: list[int] = []
        self.reports: dict[bytes, Body] = {}
        self.left = False
        self.seq = 0
        self._peer = b""
        self._tail = bytearray()
        self.process: Any = None

    def launch(self, gpus: str = "", **options: Any) -> Scripted:
        self.state = {}
        self.process = subprocess.Popen(
            [self.program, "agent", "--config", self.config, "--cpu-slots", "2"],
            env={**self.variables, "CUDA_VISIBLE_DEVICES": gpus},
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )
        return self

    def start(self, gpus: str = "", **options: Any) -> Scripted:
        self.launch(gpus, **options).settle()
        return self

    def stop(self, status: int = 0) -> str:
        """Gives the agent's log."""
        process, self.process = self.process, None
        if status == 0:
            process.terminate()
        try:
            self.until(lambda: process.poll() is not None)
        finally:
            process.kill()
        log: str = process.communicate()[1]
        assert process.returncode == status, log
        return log

    def kill(self) -> None:
        self.process.kill()
        self.stop(-9)

    def close(self) -> None:
        with contextlib.closing(self._socket):
            self._socket.linger = 0
            if self.process:
                self.forgets = True
                self.stop()

    def send(self, kind: str, body: Body, id: int = 0) -> None:
        session = {name: self.hellos[-1][name] for name in ("boot", "session")}
        message = {"v": 1, "type": kind, "id": id, "body": msgpack.packb({**session, **body})}
        self._socket.send_multipart([self._peer, msgpack.packb(message)])

    def order(self, **body: Any) -> None:
        self.seq += 1
        self.send("orders", {"seq": self.seq, **body})

    def _on_hello(self, hello: Body) -> None:
        self.hellos.append(hello)
        self.seq = self._received = 0
        if self.refusal:
            self.send("error", self.refusal, hello["session"])
        else:
            self.send(
                "welcome", {"version": "0", "name": "scripted", "target": "t", **self.welcome}
            )

    def _on_update(self, update: Body) -> None:
        self._received += 1
        assert update["seq"] == self._received
        self.state = update.get("state", self.state)
        self.started += update.get("started", [])
        self.returned += update.get("returned", [])
        self.checked += update.get("checked", [])
        self.left |= update.get("leaving", False)
        reports = {report["token"]: report for report in update.get("reports", [])}
        self.reports.update(reports)
        if reports or update.get("heartbeat"):
            self.order(forget=list(reports) if self.forgets else [])

    def _on_part(self, peer: bytes, part: Body) -> bytes:
        """Gives the whole message after its last part."""
        self._tail[part.get("offset", 0) :] = part["data"]
        taken = {"serial": part["serial"], "offset": len(self._tail), "length": len(part["data"])}
        answer = {"v": 1, "type": "part_put", "body": msgpack.packb(taken)}
        self._socket.send_multipart([peer, msgpack.packb(answer)])
        return bytes(part["head"] + self._tail) if "head" in part else b""

    def _receive(self) -> None:
        peer, frame = self._socket.recv_multipart()
        message = msgpack.unpackb(frame)
        if message["type"] == "part_put":
            if not (frame := self._on_part(peer, msgpack.unpackb(message["body"]))):
                return
            message = msgpack.unpackb(frame)
        if message["type"] == "hello":
            self._peer = peer
            self._on_hello(msgpack.unpackb(message["body"]))
        elif peer == self._peer:
            self._on_update(msgpack.unpackb(message["body"]))

    def until(self, condition: Callable[[], Any]) -> Any:
        def serve() -> Any:
            while not (value := condition()) and self._socket.poll(10):
                self._receive()
            return value

        return until(serve, seconds=30)

    def ignore_until(self, condition: Callable[[], Any]) -> None:
        """Loses all that the agent says meanwhile, up to its next hello."""
        until(condition)
        while self._socket.poll(0):
            self._socket.recv_multipart()
        self._peer = b""

    def sync(self) -> None:
        """Returns once the agent has acted on all earlier orders, and looked for changes."""
        self.order(checks=[{"id": len(self.checked) + 1, "stack": self.stack, "kinds": ["trace"]}])
        count = len(self.checked)
        self.until(lambda: len(self.checked) > count)

    def settle(self) -> None:
        self.until(lambda: self.state and not any("probing" in o for o in self.state["offers"]))

    def slot(self, name: str) -> Body:
        return next(slot for slot in self.state["slots"] if slot["name"] == name)

    def offers(self, kind: str) -> dict[str, Body]:
        """By slot."""
        return {
            self.state["slots"][index]["name"]: offer
            for offer in self.state["offers"]
            for index in offer.get("slots", [])
            if offer["kind"] == kind and offer["stack"] == self.stack["name"]
        }

    def assign(self, kind: str, request: Body, slot: str | None = None, **options: Any) -> bytes:
        offers = self.offers(kind)
        slot = slot or next(iter(offers))
        env = msgpack.packb("environment") + msgpack.packb(offers[slot]["env"])
        assignment = {
            "token": os.urandom(16),
            "env": hashlib.blake2b(env, digest_size=16).digest(),
            "kind": kind,
            "request": msgpack.packb(request),
            "slot": slot,
            "stack": self.stack["name"],
        }
        self.order(assign=[{**assignment, **options}])
        return bytes(assignment["token"])

    def shell(self, script: str, slot: str | None = None, **options: Any) -> bytes:
        return self.assign("run", {"command": ["sh", "-c", script]}, slot, **options)

    def trace(self, expression: str = "0", slot: str | None = None, **options: Any) -> bytes:
        return self.assign("trace", {"expression": expression}, slot, **options)

    def report(self, token: bytes) -> Body:
        """With the members of its result beside its own."""
        self.until(lambda: token in self.reports or token in self.returned)
        assert token not in self.returned
        report = self.reports[token]
        report = {**report, **msgpack.unpackb(report.get("result", b"\x80"))}
        if report.get("output_in_result"):
            report["output"] = report.get("stdout", b"") + report.get("stderr", b"")
        return report

    def await_return(self, token: bytes) -> None:
        self.until(lambda: token in self.reports or token in self.returned)
        assert token not in self.reports

    def gated(self, name: str, slot: str | None = None, **options: Any) -> bytes:
        """A job that makes the file NAME.began and runs until NAME exists."""
        path = self.folder / name
        script = f": > {path}.began; until [ -e {path} ]; do sleep 0.01; done; echo {name}"
        return self.shell(script, slot, **options)

    def await_file(self, name: str) -> None:
        self.until((self.folder / name).exists)
