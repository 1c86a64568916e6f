"""The manifests, before a real API server. No pod runs."""

import time

import yaml
from rig import ROOT, until
from services import ApiServer

MANIFESTS = ROOT / "configs/kubernetes"


def test_an_api_server_accepts_the_manifests_and_refuses_a_misspelt_copy(tmp_path):
    apply = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f")
    with ApiServer(tmp_path) as server:
        strictest = ("label", "namespace/default", "pod-security.kubernetes.io/warn=restricted")
        until(
            lambda: server.kubectl(*strictest, check=False).returncode == 0 or time.sleep(0.5),
            "the API server",
        )
        made = server.kubectl(*apply, MANIFESTS).stdout.splitlines()
        kinds = sorted(line.split("/")[0] for line in made)
        assert kinds == ["configmap", "daemonset.apps", "service", "statefulset.apps"]

        misspelt = tmp_path / "misspelt.yaml"
        misspelt.write_text((MANIFESTS / "agent.yaml").read_text().replace("args:", "argz:"))
        refused = server.kubectl(*apply, misspelt, check=False)
        assert refused.returncode and "unknown field" in refused.stderr and "argz" in refused.stderr


def test_the_inventory_in_the_manifest_is_valid(local):
    config_map = next(yaml.safe_load_all((MANIFESTS / "coordinator.yaml").read_text()))
    (local.folder / "fleet.yaml").write_text(config_map["data"]["fleet.yaml"])
    assert "1 target" in local("coordinator", "--config", "fleet.yaml", "--check").stdout
