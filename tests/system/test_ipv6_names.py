"""Agents and clients that reach the coordinator by a name with an IPv6 address."""

import pytest
from fleet_rig import Namespace


@pytest.mark.parametrize(
    ("listen", "name"), [("[::]", "six"), ("six", "six"), ("0.0.0.0", "both"), ("both", "both")]
)
def test_the_coordinator_is_reached_by_its_name(fleet, listen, name):
    (fleet.folder / "hosts").write_text("fd77::1 six both\n127.0.0.1 both\n")
    admin, advertised = fleet.state / "admin.yaml", f"tcp://{name}:7470"
    admin.write_text(admin.read_text().replace(fleet.address, advertised))
    fleet.address = f"tcp://{listen}:7470"
    with Namespace("net", also=("mount",)) as inside:
        inside.sh("ip link set lo up; ip address add fd77::1/128 dev lo nodad")
        inside.sh(f"mount --bind {fleet.folder}/hosts /etc/hosts")
        fleet.prefix = inside.prefix
        fleet.up("n1", advertise=advertised)
        assert advertised in fleet.key("n1", "agent").read_text()
        assert fleet.json("run", "--", "true")[0]["host"] == "n1"
