"""Newline-delimited JSON between a worker and its agent."""

from __future__ import annotations

import json
import os
import re
import socket
from typing import Any, Dict

Json = Dict[str, Any]

_ENCODER = json.JSONEncoder(
    allow_nan=False, ensure_ascii=False, check_circular=False, separators=(",", ":")
)
_UNREADABLE = re.compile("[\ud800-\udfff]")


def encode(message: Json) -> bytes:
    """Strict JSON: no NaN, and valid UTF-8 even if a path or a variable is not."""
    text = _ENCODER.encode(message)
    if not text.isascii():
        text = _UNREADABLE.sub("\ufffd", text)
    return text.encode()


class Channel:
    def __init__(self, fd: int, unread: bytes = b"") -> None:
        os.set_inheritable(fd, False)
        self._socket = socket.socket(fileno=fd)
        self._socket.setblocking(True)
        self.fd = fd
        self.unread = unread

    def receive(self) -> bytes | None:
        """The next line, or None once the agent has gone."""
        while b"\n" not in self.unread:
            try:
                data = self._socket.recv(1 << 16)
            except ConnectionError:
                return None
            if not data:
                return None
            self.unread += data
        line, _, self.unread = self.unread.partition(b"\n")
        return line

    def send(self, message: Json) -> None:
        self.send_line(encode(message))

    def send_line(self, line: bytes) -> None:
        self._socket.sendall(line + b"\n")

    def send_ahead(self, replies: dict[str, Json]) -> None:
        """Sends a group's other replies. Each line starts with its job's id and a space."""
        lines = [f"{name} ".encode() + encode(reply) + b"\n" for name, reply in replies.items()]
        self._socket.sendall(b"".join(lines))
