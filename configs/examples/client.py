#!/usr/bin/env python3
"""Runs a command on a fleet, by docs/protocol.md. Needs pyzmq and msgpack.

Usage: client.py KEY_FILE COMMAND...     KFLEET_ON may hold a selector.
"""

from __future__ import annotations

import os
import secrets
import sys
import time
from pathlib import Path
from typing import Any, Dict, Iterator

import msgpack
import zmq

Body = Dict[str, Any]
SILENCE_MS = 10_000
TRIES = 6


class Refused(Exception):
    pass


class Client:
    def __init__(self, key_file: Path) -> None:
        lines = (line.partition(": ") for line in key_file.read_text().splitlines())
        self.key = {name: value.strip('"').encode() for name, _, value in lines}
        self.last_id = 0
        self.socket = self.connect()

    def connect(self) -> Any:
        socket = zmq.Context.instance().socket(zmq.DEALER)
        socket.linger = 0
        socket.curve_serverkey = self.key["coordinator_key"]
        socket.curve_secretkey = self.key["secret_key"]
        socket.curve_publickey = zmq.curve_public(self.key["secret_key"])
        socket.connect(self.key["coordinator"].decode())
        return socket

    def exchange(self, kind: str, body: Body) -> Body:
        """Any request may be repeated, so silence is met with a new connection."""
        for _ in range(TRIES):
            self.last_id += 1
            request = {"v": 1, "type": kind, "id": self.last_id, "body": msgpack.packb(body)}
            self.socket.send(msgpack.packb(request))
            while self.socket.poll(SILENCE_MS):
                answer: Body = msgpack.unpackb(self.socket.recv())
                if answer.get("id", self.last_id) == self.last_id:
                    return answer
            self.socket.close()
            self.socket = self.connect()
        raise Refused("no answer: the coordinator is down, or does not know this key")

    def call(self, kind: str, body: Body) -> Body:
        while True:
            answer = self.exchange(kind, body)
            reply: Body = msgpack.unpackb(answer["body"]) if "body" in answer else {}
            if answer["type"] == "reply":
                return reply
            if reply["code"] != "busy":
                raise Refused(reply["text"])
            time.sleep(0.2)

    def run(self, items: list[Body]) -> Iterator[Body]:
        batch = secrets.token_hex(8)
        self.call("submit", {"batch": batch, "total": len(items), "items": items})
        page: Body = {"more": True}
        while page.get("more"):
            after = page.get("cursor", 0)
            page = self.call("watch", {"batch": batch, "after": after, "wait_ms": 1000})
            yield from page.get("records", [])


def main(key_file: str, command: list[str]) -> int:
    request = msgpack.packb({"command": command})
    item = {"kind": "run", "request": request, "on": os.environ.get("KFLEET_ON")}
    status = 0
    for record in Client(Path(key_file)).run([item]):
        result = msgpack.unpackb(record["result"]) if "result" in record else {}
        sys.stdout.buffer.write(result.get("stdout", b""))
        sys.stderr.buffer.write(result.get("stderr", b""))
        if record["status"] != "ok":
            sys.stderr.buffer.write(f"{record.get('error', record['status'])}\n".encode())
            status = result.get("exit_code") or 1
    return status


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        sys.exit(main(sys.argv[1], sys.argv[2:]))
    except Refused as refusal:
        sys.exit(str(refusal))
