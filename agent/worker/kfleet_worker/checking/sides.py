"""The two sides of a job, as the judge sees them: what each evaluates, and where it runs."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import json
import os
from typing import Callable, Iterable

from ..channel import Channel, Json, encode
from ..errors import MeasurementError
from ..sources import settings
from ..sources.request import Request
from ..sources.workload import names_in
from .runner import Runner
from .shared_memory import SharedMemory

_FAILURES = ("error", "crashed", "timeout")


@functools.lru_cache(maxsize=256)
def _outside(text: str, names: tuple[str, ...]) -> frozenset[str]:
    """The names in an expression that only the user's own code could define."""
    try:
        nodes = list(ast.walk(ast.parse(text.strip(), mode="eval")))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return frozenset()
    owners = [node.value for node in nodes if isinstance(node, ast.Attribute)]
    taken = {*names, "torch", "F", "math"}
    found = set()
    for node in nodes:
        if isinstance(node, ast.arg):
            taken.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            taken.add(node.id)
        elif isinstance(node, ast.Name) and (node in owners or not hasattr(builtins, node.id)):
            found.add(node.id)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "attr", "") == "ops":
            found.update(["torch.ops"] * (node.attr != "aten"))
    return frozenset(found - taken)


def modules_of(job: Request) -> frozenset[str]:
    return frozenset().union(*(_outside(text, names) for text, names in job.texts()))


def needs_workspace(job: Request) -> bool:
    """A string may name a file there. What could change the judge must stay out of it too."""
    quoted = any("'" in text or '"' in text for text, _ in job.texts())
    return quoted or bool(modules_of(job)) or settings.changes_process(job)


def _needed(lets: list[Json], roots: Iterable[str]) -> set[str]:
    needed = set(roots)
    for let in reversed(lets):
        if let["name"] in needed:
            needed |= names_in(let.get("expression") or "")
    return needed


def split(trace: Json) -> tuple[Json, Json | None]:
    """The candidate's request and the baseline's. Each has only the lets that it needs.

    A let that neither needs is there for its effect: on both sides, unless it names own code.
    """
    lets, against = trace.get("lets") or [], trace.get("against")
    if not against:
        return trace, None
    if problem := trace.get("problem"):
        ours = {**trace, "against": None, "problem": {**problem, "files": [], "compile": False}}
        return ours, trace
    texts = (trace.get("expression") or "", against)
    used = _needed(lets, names_in(texts[0]) | names_in(texts[1]))
    names = tuple(each["name"] for each in (*(trace.get("inputs") or ()), *lets))
    own = {let["name"] for let in lets if _outside(let.get("expression") or "", names)}
    spare = [let["name"] for let in lets if let["name"] not in used]
    harmless = [name for name in spare if own.isdisjoint(_needed(lets, [name]))]

    def side(text: str, extra: list[str]) -> Json:
        needed = _needed(lets, [*names_in(text), *extra])
        kept = [let for let in lets if let["name"] in needed]
        return {**trace, "expression": text, "lets": kept, "against": None}

    return side(texts[0], spare), side(texts[1], harmless)


class Failed(Exception):
    """The other process has explained a failure, or the agent has explained its end."""

    def __init__(self, reply: Json) -> None:
        super().__init__(reply["error"])
        self.reply = reply


class Local:
    """A side that runs in the judge's own process."""

    is_remote = False

    def __init__(self, runner: Runner) -> None:
        self.runner = runner

    def ask(self, order: Json, memory: SharedMemory | None = None) -> Json:
        obey: Callable[..., Json] = getattr(self.runner, order["do"])
        return obey(order, memory) if memory else obey(order)

    def retire(self) -> None:
        """The worker's own hygiene looks after this process."""


class Remote:
    """A side that runs in a candidate. The agent passes on a line that starts with its role."""

    is_remote = True

    def __init__(self, channel: Channel, role: str) -> None:
        self._channel, self._role = channel, role
        self.is_gone = False

    def ask(self, order: Json, memory: SharedMemory | None = None) -> Json:
        order = {**order, "number": os.urandom(8).hex()}
        if memory:
            order["memory"] = (memory.size, memory.name)
        reply = self._exchange(order)
        if reply.get("stale"):
            self.retire()
            reply = self._exchange(order)
        return reply

    def _exchange(self, order: Json) -> Json:
        meanwhile = order.pop("meanwhile", None)
        words = [self._role, *["new"] * self.is_gone, order["do"], ""]
        self._channel.send_line(" ".join(words).encode() + encode(order))
        try:
            if meanwhile:
                meanwhile()
        finally:
            line, self.is_gone = self._channel.receive() or b"", False
        if line[:1] not in (b"=", b"!"):
            raise MeasurementError("the agent has left the judge")
        reply: Json = {}
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            reply = dict(json.loads(line[1:]))
        # Only the agent can start a line with "!", which says that the process has ended.
        self.is_gone = line[:1] == b"!"
        if not self.is_gone and reply.get("number") != order["number"]:
            self.retire()
            print(f"kfleet: the order '{order['do']}' got a stray reply: {line[1:400]!r}")
            # An earlier job's code may have left it.
            error = "the code has written to kfleet's own descriptor"
            raise Failed({"status": "error", "error": error, "misled": True})
        if reply.get("retire"):
            self.retire()
        if reply.get("status") in _FAILURES:
            kept = ("status", "error", "bad_input", "misled", "unbuilt")
            raise Failed({name: reply.get(name) for name in kept})
        return reply

    def retire(self) -> None:
        """The agent ends it before the next order, or with the job."""
        self.is_gone = True
