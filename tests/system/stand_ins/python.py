"""Stands in for a Python with PyTorch: the real fork server, with a worker that measures nothing.

The file `version` in STAND_IN_TORCH is its PyTorch. The expression of a trace without inputs
is executed as it is, and may change `reply`. So is the file `measure.py`, if it is there, for
one with inputs. The file `environment.json` changes what it finds, and `closed.ID` holds the
error that opening that GPU gives. A judge's order is taken for a trace without inputs.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ["STAND_IN_TORCH"])


class Worker:
    def __init__(self) -> None:
        self.version = (FOLDER / "version").read_text()
        with (FOLDER / "imports").open("a") as imports:
            imports.write("x")
        upgrade = FOLDER / "upgrade_during_import"
        if upgrade.exists():
            upgrade.replace(FOLDER / "version")

    def start(self, channel: Any, order: dict[str, Any], variables: dict[str, str]) -> None:
        if order["device"] == "gpu" and self.version.endswith("+cpu"):
            channel.send({"error": "a CPU-only build"})
            return
        closed = FOLDER / f"closed.{order['gpu_id']}"
        if closed.exists():
            channel.send({"error": closed.read_text()})
            return
        found = {
            "pytorch_version": self.version,
            "device": order["device"],
            "units": 114 if (FOLDER / f"odd.{order['gpu_id']}").exists() else 132,
            "variables": [f"{name}={value}" for name, value in variables.items()],
        }
        if (FOLDER / "environment.json").exists():
            found.update(json.loads((FOLDER / "environment.json").read_text()))
        channel.send({"environment": found, "watch": [str(FOLDER / "version")]})
        while (line := channel.receive()) is not None:
            question = json.loads(line)
            if "order" in question:
                question["trace"] = {**question["order"], "inputs": []}
            reply = {"status": "ok", "value": 1.5, "result": {"duration_us": 1.0}}
            if question["trace"] and question["trace"]["inputs"]:
                reply["result"] = {"duration_us": 1.0, "kernels": [{"name": "add"}]}
                if (FOLDER / "measure.py").exists():
                    exec((FOLDER / "measure.py").read_text(), {**globals(), **locals()})
            elif question["trace"]:
                exec(question["trace"]["expression"], {**globals(), **locals()})
            else:
                print("ceiling", question["ceiling"])
            sys.stdout.flush()
            channel.send(reply)
            if reply.get("retire"):
                return

    def profile(self, question: dict[str, Any]) -> dict[str, Any]:
        (FOLDER / "profiled").write_text(json.dumps(question))
        if "bad" in question["trace"]["expression"]:
            return {"status": "error", "error": "no such op", "bad_input": True}
        return {"status": "ok"}


if __name__ == "__main__":
    sys.path.insert(0, sys.argv.pop(1))
    parent: Any = importlib.import_module("kfleet_worker.process.parent")
    parent._import_worker = Worker
    parent.main()
