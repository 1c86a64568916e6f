"""Plays the agent's part: starts the fork server from a zip in memory, and talks to its workers."""

from __future__ import annotations

import abc
import array
import ast
import json
import os
import socket
import subprocess
import tempfile
import zipfile
from pathlib import Path
from typing import Any, Dict, Sequence, TypeVar

Json = Dict[str, Any]
_Self = TypeVar("_Self")

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "agent" / "worker"
PATIENCE_S = 120
PYTHONS = {
    "old": os.getenv("KFLEET_TEST_PYTHON_OLD", "/usr/bin/python3"),
    "new": os.getenv(
        "KFLEET_TEST_PYTHON_NEW", os.path.expanduser("~/.cache/kfleet/torch2/bin/python")
    ),
}
# One thread: idle OpenMP threads spin, which slows a busy machine many times over.
VARIABLES = {"PATH": "/usr/bin:/bin", "OMP_NUM_THREADS": "1"}

# Stands in for the supervisor: kills its process group once the control pipe closes.
SUPERVISOR = ["/bin/sh", "-c", "read line <&3; kill -KILL 0", "supervise"]


def _strict(token: str) -> None:
    raise ValueError(f"{token} is not JSON")


def _archive() -> int:
    fd = os.memfd_create("worker")
    with open(fd, "wb", closefd=False) as file, zipfile.ZipFile(file, "w") as archive:
        for path in sorted(SOURCE.rglob("*.py")):
            archive.write(path, path.relative_to(SOURCE))
    return fd


def tensor(name: str, shape: Sequence[int], dtype: str = "float32", **options: Any) -> Json:
    return {"name": name, "shape": list(shape), "dtype": dtype, **options}


def request(expression: str, *inputs: Json, **fields: Any) -> Json:
    """`lets` and `settings` are given as dictionaries."""
    lets = [{"name": k, "expression": v} for k, v in fields.pop("lets", {}).items()]
    settings = [{"name": k, "value": v} for k, v in fields.pop("settings", {}).items()]
    return dict(expression=expression, inputs=list(inputs), lets=lets, settings=settings, **fields)


class _Closing(abc.ABC):
    @abc.abstractmethod
    def close(self) -> None: ...

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Parent(_Closing):
    def __init__(self, *python: str, env: dict[str, str] | None = None) -> None:
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        archive = _archive()
        # The socket and the zip reach descriptors 3 and 4 by way of 0 and 1.
        shell = 'exec "$@" /proc/self/fd/4 3<&0 4>&1 </dev/null >&2'
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", shell, "sh", *python], stdin=theirs.fileno(), stdout=archive, env=env
        )
        theirs.close()
        os.close(archive)
        self._socket.settimeout(PATIENCE_S)
        self.greeting: Json = json.loads(self._socket.recv(1 << 16))

    def fork(self, message: Json, fds: Sequence[int]) -> None:
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))
        self._socket.sendmsg([json.dumps(message).encode()], [rights])

    def close(self) -> None:
        self._socket.close()
        self.process.wait(PATIENCE_S)


class Worker(_Closing):
    def __init__(self, parent: Parent, device: str = "cpu", **order: Any) -> None:
        self._socket, theirs = socket.socketpair()
        self._output = tempfile.TemporaryFile()
        self._log_read = 0
        control, self._control = os.pipe()
        message = {"variables": [], "device": device, "gpu_id": None, "supervisor": SUPERVISOR}
        parent.fork({**message, **order}, [theirs.fileno(), self._output.fileno(), control])
        theirs.close()
        os.close(control)
        self._socket.settimeout(PATIENCE_S)
        self._lines = self._socket.makefile("rb")
        self.hello = self.receive()

    def send(self, message: Json) -> None:
        self._socket.sendall(json.dumps(message).encode() + b"\n")

    def receive_line(self) -> bytes:
        line = self._lines.readline()
        if not line:
            raise EOFError(f"the worker has gone; it printed:\n{self.log()}")
        return line

    def ask_line(self, line: bytes) -> bytes:
        self._socket.sendall(line.rstrip() + b"\n")
        return self.receive_line()

    def receive(self) -> Json:
        reply: Json = json.loads(self.receive_line().decode(), parse_constant=_strict)
        return reply

    def ask(self, message: Json) -> Json:
        self.send(message)
        return self.receive()

    def log(self) -> str:
        """What it has printed since the last look."""
        data = os.pread(self._output.fileno(), 1 << 26, self._log_read)
        self._log_read += len(data)
        return data.decode(errors="replace")

    def close(self) -> None:
        self._lines.close()
        self._socket.close()
        self._output.close()
        os.close(self._control)


class Slot(_Closing):
    """Replaces its worker whenever that retires, and passes a judge's orders to candidates."""

    def __init__(self, parent: Parent, device: str = "cpu") -> None:
        self._parent, self._device = parent, device
        self._log = ""
        self.worker = Worker(parent, device)
        self.candidates: dict[str, Worker] = {}
        self._folder = None

    def _retire(self, *roles: str) -> None:
        for role in set(roles) & self.candidates.keys():
            self.candidates.pop(role).close()

    def _obey(self, line: bytes) -> bytes:
        words, brace, rest = line.decode().partition("{")
        role, *marks = words.split()
        self._retire(*[role] * ("new" in marks))
        if role not in self.candidates:
            self.candidates[role] = Worker(self._parent, self._device)
        question = {"folder": self._folder, "order": json.loads(brace + rest)}
        reply = self.candidates[role].ask_line(json.dumps(question).encode())
        self._log += self.candidates[role].log()
        return b"=" + reply

    def ask(self, message: Json) -> Json:
        """A `folder` in it is the workspace."""
        if message.get("folder") not in (None, self._folder):
            self._retire(*self.candidates)
            self._folder = message["folder"]
        line = self.worker.ask_line(json.dumps({**message, "own": "folder" in message}).encode())
        while not line.startswith(b"{"):
            line = self.worker.ask_line(self._obey(line))
        reply: Json = json.loads(line.decode(), parse_constant=_strict)
        self._retire(*reply["retired_roles"])
        self._log += self.worker.log()
        if reply["retire"]:
            self.worker.close()
            self.worker = Worker(self._parent, self._device)
        return reply

    def trace(self, expression: str, *inputs: Json, **fields: Any) -> Json:
        """Makes a few warm runs unless told otherwise."""
        fields = {"l2": "warm", "runs": 3, **fields}
        return self.ask({"trace": request(expression, *inputs, **fields)})

    def result(self, expression: str, *inputs: Json, **fields: Any) -> Json:
        reply = self.trace(expression, *inputs, **fields)
        assert reply["status"] == "ok", f"{reply}\n{self.log()}"
        result: Json = reply["result"]
        return result

    def values(self, probe: str, *inputs: Json, **fields: Any) -> list[Any]:
        """The literal that `probe` gave in each call of a job."""
        self.log()
        self.result(f"print('probe', repr({probe})) or torch.ones(1)", *inputs, **fields)
        lines = self.log().splitlines()
        return [ast.literal_eval(line[6:]) for line in lines if line.startswith("probe ")]

    def log(self) -> str:
        log, self._log = self._log, ""
        return log

    def close(self) -> None:
        self._retire(*self.candidates)
        self.worker.close()
