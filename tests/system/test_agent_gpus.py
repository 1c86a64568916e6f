"""GPU slots, against a stand-in for NVML."""

from __future__ import annotations

from typing import Callable

import pytest
from agent_rig import Rig


def mask_on(rig: Rig, slot: str) -> str:
    """As a command and a worker both see it."""
    command = rig.report(rig.shell("echo $CUDA_VISIBLE_DEVICES", slot))
    worker = rig.report(rig.trace("print(os.environ['CUDA_VISIBLE_DEVICES'])", slot))
    assert command["output"] == worker["output"]
    assert command.get("gpu_id", "") == command["output"].decode().strip()
    return str(command.get("gpu_id", ""))


@pytest.mark.parametrize(
    ("mask", "gpus"),
    [("4,5,6", "456"), ("GPU-2-standin,GPU-7", "27"), ("", ""), ("NoDevFiles", "")],
)
def test_each_job_gets_one_inherited_gpu_or_none(rig: Rig, mask: str, gpus: str) -> None:
    rig.start(mask)
    assert list(rig.offers("run")) == (list(gpus) or ["cpu0", "cpu1"])
    masks = {slot: mask_on(rig, slot) for slot in rig.offers("trace")}
    assert masks == ({gpu: f"GPU-{gpu}-standin" for gpu in gpus} or {"cpu0": ""})


def test_the_inventory_narrows_the_gpus(rig: Rig) -> None:
    rig.welcome.update(all_gpus=False, gpus=[1, 5])
    rig.start("4,5,6")
    assert [slot["name"] for slot in rig.state["slots"]] == ["5", "cpu0", "cpu1"]
    assert mask_on(rig, "5") == "GPU-5-standin"


def test_a_cpu_only_pytorch_traces_on_the_cpu(rig: Rig) -> None:
    (rig.folder / "version").write_text("2.1+cpu")
    (rig.machine / "power.1").write_text("300")
    rig.start("0,1")
    assert [offer["kind"] for offer in rig.state["offers"]] == ["trace", "run"]
    assert list(rig.offers("trace")) == ["cpu0"]
    assert rig.report(rig.trace())["status"] == "ok"


def test_a_foreign_process_blocks_all_but_sharers(rig: Rig) -> None:
    processes = rig.machine / "processes.0"
    rig.start("0")
    own = f"Path('{processes}').write_text('1'); print(question['foreign'])"
    assert rig.report(rig.trace(own))["output"] == b"False\n"
    rig.report(rig.trace("import time; time.sleep(0.2)"))
    assert rig.report(rig.trace(own))["output"] == b"False\n"

    processes.write_text("2")
    rig.until(lambda: rig.slot("0").get("shareable"))
    assert "--share" in rig.slot("0")["blocked"]
    rig.await_return(rig.trace())
    assert rig.report(rig.trace("print(question['foreign'])", share=True))["output"] == b"True\n"
    processes.write_text("1")
    rig.until(lambda: "blocked" not in rig.slot("0"))


def test_two_agents_take_turns_on_a_gpu(new_rig: Callable[[], Rig]) -> None:
    first, second = new_rig(), new_rig()
    for rig in (first, second):
        rig.welcome["heartbeat_ms"] = 60000
        rig.start("0")
    order = first.machine / "order"
    first.gated("gate")
    last = first.shell(f"echo first >> {order}")
    first.await_file("gate.began")
    waiting = second.shell(f"echo second >> {order}", timeout_s=2.0)
    second.until(lambda: "another kfleet agent" in second.slot("0").get("blocked", ""))
    assert not second.started

    (first.folder / "gate").touch()
    assert second.report(waiting)["status"] == first.report(last)["status"] == "ok"
    assert order.read_text().split() == ["second", "first"]


def test_a_new_power_limit_is_a_new_environment(rig: Rig) -> None:
    rig.start("0,1,2")
    command = rig.gated("gate", "2")
    rig.await_file("gate.began")
    lower = "; ".join(f"Path('{rig.machine}/power.{gpu}').write_text('300')" for gpu in (1, 2))
    rig.await_return(rig.trace(lower, "1"))
    rig.sync()
    limits = {slot: offer["env"]["power_limit_w"] for slot, offer in rig.offers("trace").items()}
    assert limits == {"0": 700, "1": 300, "2": 300}
    assert rig.report(rig.trace(slot="1"))["status"] == "ok"
    (rig.folder / "gate").touch()
    assert rig.report(command)["status"] == "ok"


def test_a_gpu_unlike_its_peers_gets_its_own_offer(rig: Rig) -> None:
    (rig.folder / "odd.GPU-1-standin").touch()
    rig.start("0,1")
    rig.await_return(rig.trace(slot="1"))
    rig.settle()
    units = {slot: offer["env"]["units"] for slot, offer in rig.offers("trace").items()}
    assert units == {"0": 132, "1": 114}
    assert all(rig.report(rig.trace(slot=slot))["status"] == "ok" for slot in units)
