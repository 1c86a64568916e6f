"""What a worker makes of a GPU. The CPU's PyTorch is dressed up as CUDA's and ROCm's."""

from __future__ import annotations

import os
import uuid
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")
from kfleet_worker import device, errors  # noqa: E402
from kfleet_worker.sources import settings  # noqa: E402

UUID = "6f1b2c3d-0000-4a5b-8c7d-9e0f1a2b3c4d"


def answering(value):
    def function(buffer, *_):
        buffer.raw = value
        return 0

    return function


@pytest.fixture
def dress(monkeypatch):
    def as_build(version, **runtime):
        found = SimpleNamespace(
            name="", multi_processor_count=304, major=9, minor=0, gcnArchName="gfx942:xnack-"
        )
        found.total_memory = 1 << 37
        library = SimpleNamespace(
            hipDeviceGetPCIBusId=answering(b"0000:C5:00.0"),
            cuDeviceGet=lambda *_: 0,
            cuDeviceGetUuid_v2=answering(uuid.UUID(UUID).bytes),
        )
        monkeypatch.setattr(os, "environ", {})
        monkeypatch.setattr(torch, "__version__", type(torch.__version__)(version))
        for name, value in runtime.items():
            monkeypatch.setattr(torch.version, name, value)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: found)
        monkeypatch.setattr(device.libraries, "open_loaded", lambda _: library)
        monkeypatch.setattr(device.ctypes, "CDLL", lambda _: library)

    return as_build


def test_a_worker_proves_its_nvidia_gpu_by_uuid(dress):
    dress("2.11.0", cuda="13.0")
    for name in (f"GPU-{UUID}", f"MIG-{UUID}"):
        assert device.Device("gpu", name).gpu_id == name
    with pytest.raises(errors.JobError, match=f"opened the GPU {UUID}, not its slot's GPU-1"):
        device.Device("gpu", f"GPU-1{UUID[1:]}")


def test_a_worker_proves_its_amd_gpu_by_pci_address(dress):
    dress("2.9.0", hip="6.4")
    assert device.Device("gpu", "GPU-1", "0000:c5:00").arch == "gfx942"
    with pytest.raises(errors.JobError, match="0000:c5:00, not its slot's 0000:05:00"):
        device.Device("gpu", "GPU-1", "0000:05:00")


class GatedSwitch:
    """As torch.backends.cuda.matmul is on ROCm, from PyTorch 2.7 to 2.9."""

    wanted = False

    @property
    def allow_tf32(self):
        return self.wanted and os.environ.get("HIPBLASLT_ALLOW_TF32") == "1"

    @allow_tf32.setter
    def allow_tf32(self, value):
        self.wanted = value


def test_tf32_on_rocm_reaches_products_but_not_convolutions(dress, monkeypatch):
    dress("2.8.0", hip="6.4")
    monkeypatch.setattr(torch.backends.cuda, "matmul", GatedSwitch())
    gpu = device.Device("gpu", None)
    assert settings.tf32_allowed(gpu) == (False, False)
    with settings.applied({"tf32": "on"}, gpu):
        assert settings.tf32_allowed(gpu) == (True, False)
    os.environ["HIPBLASLT_ALLOW_TF32"] = "0"
    with pytest.raises(errors.JobError, match="ignores tf32=on"):
        settings.applied({"tf32": "on"}, gpu).__enter__()


def test_tf32_is_refused_where_pytorch_would_ignore_it(dress):
    dress("2.4.1", hip="6.1")
    with pytest.raises(errors.JobError, match=r"needs PyTorch 2\.7 on ROCm"):
        settings.applied({"tf32": "on"}, device.Device("gpu", None)).__enter__()


def test_a_launch_failure_is_a_kernels_assert_only_on_rocm():
    said = "Indexing.hip:1292: indexSelect: Device-side assertion `srcIndex < size' failed."
    reply = errors.failure_reply(RuntimeError("HIP error: unspecified launch failure"), said)
    assert (reply["status"], reply["retire"]) == ("error", True)
    assert "`srcIndex < size' failed" in reply["error"] and "check indices" in reply["error"]
    reply = errors.failure_reply(RuntimeError("CUDA error: unspecified launch failure"))
    assert reply["status"] == "crashed"
