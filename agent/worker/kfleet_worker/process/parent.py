"""The fork server: imports PyTorch once, runs nothing, and forks a worker for each request."""

from __future__ import annotations

import array
import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any, Callable, NoReturn

from .. import linux
from ..channel import Channel, Json, encode
from ..software import packages, view

AGENT_FD = 3
CONTROL_FD = 3  # where the supervisor expects its pipe
MAX_PACKET = 1 << 17


def main() -> NoReturn:
    variables = dict(os.environ)
    if sys.argv[1:2] == ["resume"]:
        _run_and_exit(lambda: _import_worker().resume(int(sys.argv[2]), variables))
    if sys.argv[1:2] == ["profile"]:
        _profile(*map(Path, sys.argv[2:]))
    if sys.argv[1:2] == ["packages"]:
        Path(sys.argv[2]).write_bytes(encode(packages.listing(sys.argv[3:])))
        sys.exit(0)
    if sys.argv[1:2] == ["view"]:
        sys.stdout.buffer.write(b"\n" + encode(view.describe()) + b"\n")
        sys.exit(0)
    if sys.argv[1:2] == ["contained"]:  # A supervisor passes on only the three streams.
        os.dup2(0, AGENT_FD)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    agent = socket.socket(fileno=AGENT_FD)
    agent.setblocking(True)
    try:
        worker = _import_worker()
    except Exception as error:
        agent.send(encode({"error": _import_failure(error)}))
        sys.exit(1)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the keepers
    with contextlib.suppress(ConnectionError):
        agent.send(encode({"ready": True}))
        while _fork_keeper(agent, worker, variables):
            pass
    os._exit(0)


def _profile(question: Path, answer: Path) -> NoReturn:
    """Runs under a profiler, which may write its results from an exit handler."""
    answer.write_bytes(encode(_import_worker().profile(json.loads(question.read_bytes()))))
    sys.exit(0)


def _import_worker() -> Any:
    # Some imports ask whether there is a GPU. CUDA's own answer would spoil every later fork.
    check = "PYTORCH_NVML_BASED_CUDA_CHECK"
    borrowed = check not in os.environ
    os.environ.setdefault(check, "1")
    importlib.import_module("torch")
    # The first dispatch mode or profile would import these, which takes seconds in each worker.
    for name in ("torch._dynamo", "torch._inductor.config"):
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    worker = importlib.import_module(".worker", __package__)
    if borrowed:
        del os.environ[check]
    gc.freeze()  # keeps collections short, and the parent's pages shared
    return worker


def _import_failure(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == "torch":
        return f"{sys.executable} has no PyTorch; install it, or choose a Python with --python"
    traceback.print_exc()
    reason = " ".join(str(error).split())[:400]
    return f"{sys.executable} cannot load PyTorch 1.13 or later: {type(error).__name__}: {reason}"


def _fork_keeper(agent: socket.socket, worker: Any, variables: dict[str, str]) -> bool:
    """Serves one request of the agent. False once the agent has gone."""
    fds = array.array("i")
    packet, ancillary, _, _ = agent.recvmsg(
        MAX_PACKET, socket.CMSG_SPACE(3 * fds.itemsize), socket.MSG_CMSG_CLOEXEC
    )
    for _, _, data in ancillary:
        fds.frombytes(data)
    try:
        if len(fds) == 3 and _fork() == 0:
            agent.close()
            _run_and_exit(lambda: _keep(json.loads(packet), list(fds), worker, variables))
    except OSError as error:
        with contextlib.suppress(OSError):
            os.write(fds[0], encode({"error": f"cannot start a worker: {error.strerror}"}))
    for fd in fds:
        os.close(fd)
    return bool(packet)


def _keep(request: Json, fds: list[int], worker: Any, variables: dict[str, str]) -> None:
    """Forks the worker, then becomes the supervisor that owns all of its descendants."""
    channel, output, control = fds
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    linux.become_subreaper()
    pid = _fork()
    if pid == 0:
        os.close(control)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        linux.become_subreaper()
        for entry in request.get("variables") or ():
            name, _, value = entry.partition("=")
            os.environ[name] = variables[name] = value
        worker.start(Channel(channel), request, variables)
        return
    try:
        # The agent names its executable by a descriptor, which holds in a container too.
        os.dup2(control, CONTROL_FD)
        program = os.open(request["supervisor"][0], os.O_PATH)
        os.closerange(CONTROL_FD + 1, program)
        os.closerange(program + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)
        os.execve(program, [*request["supervisor"], str(pid)], os.environ)
    finally:
        os.kill(pid, signal.SIGKILL)  # a worker never runs unsupervised


def _fork() -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python 3.12 objects to BLAS's idle threads
        return os.fork()


def _run_and_exit(body: Callable[[], None]) -> NoReturn:
    """Skips exit handlers: they belong to the parent, and hang on a broken device."""
    status = 1
    try:
        body()
        status = 0
    except BaseException:
        traceback.print_exc()
        linux.flush_output()
    finally:
        os._exit(status)
