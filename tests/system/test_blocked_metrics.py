"""/metrics counts blocked slots by the kind of reason."""

from http_rig import Site
from test_metrics import above_zero
from wire import ScriptedAgent


def test_blocked_slots_are_counted_by_kind(fleet):
    site = Site()
    fleet.up(http=site.address, lease_seconds=600)
    slots = [
        {"name": f"cpu{number}", "blocked": "some reason", "block_kind": kind}
        for number, kind in enumerate(["disk", "disk", "gpu_not_ready"])
    ]
    with ScriptedAgent(fleet.key("a", "agent")) as agent:
        agent.update(state={"slots": [*slots, {"name": "cpu3"}]})
        agent.serve(0)
        counted = above_zero(site.metrics(), "kfleet_blocked_slots")
    assert counted == {"default disk": 2, "default gpu_not_ready": 1}
