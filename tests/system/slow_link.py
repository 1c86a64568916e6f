"""A relay on loopback that makes a fleet's link slow, and can stall it or break it."""

import contextlib
import select
import socket
import threading
import time

import yaml


class SlowLink:
    """Each direction is one queue for all connections, and carries `rate` bytes a second."""

    def __init__(self, fleet, rate):
        self.fleet, self.rate = fleet, rate
        self.sent = {"up": 0, "down": 0}
        self.connections = 0
        self.stalled = False
        self.break_every = None  # bytes, after which every connection is reset
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._ends = {}  # each socket's other end, and the direction of what it reads
        self._queues = {"up": [], "down": []}
        self._unbroken = 0
        self._open = True
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self._open = False
        self._thread.join()

    def key(self, name, role):
        """Enrols a key whose file leads through this link."""
        path = self.fleet.key(name, role)
        address = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        path.write_text(
            path.read_text().replace(yaml.safe_load(path.read_text())["coordinator"], address)
        )
        return path

    def _accept(self):
        near = self._listener.accept()[0]
        try:
            far = socket.create_connection(("127.0.0.1", int(self.fleet.address.split(":")[2])))
        except OSError:
            near.close()
            return
        self.connections += 1
        for end in near, far:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._ends.update({near: (far, "up"), far: (near, "down")})

    def _close(self, end):
        if end in self._ends:
            other = self._ends.pop(end)[0]
            del self._ends[other]
            end.close()
            other.close()

    def _read(self, end):
        other, direction = self._ends[end]
        with contextlib.suppress(OSError):
            if data := end.recv(1 << 16):
                self._queues[direction].append((other, data))
                return
        self._close(end)

    def _forward(self, direction, allowance):
        queue = self._queues[direction]
        while queue and allowance > 0:
            end, data = queue.pop(0)
            if end not in self._ends:
                continue
            if data[allowance:]:
                queue.insert(0, (end, data[allowance:]))
            data = data[:allowance]
            with contextlib.suppress(OSError):
                end.sendall(data)
            allowance -= len(data)
            self.sent[direction] += len(data)
            self._unbroken += len(data)

    def _run(self):
        last = time.monotonic()
        while self._open:
            for end in select.select([self._listener, *self._ends], [], [], 0.01)[0]:
                if end is self._listener:
                    self._accept()
                elif end in self._ends:
                    self._read(end)
            if (now := time.monotonic()) - last < 0.005:
                continue
            for direction in self._queues:
                self._forward(direction, 0 if self.stalled else int((now - last) * self.rate))
            last = now
            if self.break_every and self._unbroken > self.break_every:
                self._unbroken = 0
                for end in list(self._ends):
                    self._close(end)
        for end in [*self._ends, self._listener]:
            end.close()
