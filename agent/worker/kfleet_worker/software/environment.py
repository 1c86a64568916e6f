"""What the worker finds around it, and the files whose change would alter that."""

from __future__ import annotations

import ctypes
import glob
import importlib.util
import os
import re
import site
import sys

import torch

from ..channel import Json
from ..device import Device
from ..linux import read_text
from ..timing.nvml import Nvml
from . import libraries, packages
from .digests import Digests

_DIGESTS = Digests()  # here, so that all the workers of one parent share the work


def _cpu_blas() -> str | None:
    path = libraries.provider("sgemm_", libraries.open_loaded(r"libtorch_cpu\."))
    library = ctypes.CDLL(path) if path else None
    for symbol, label in (("openblas_get_config", ""), ("bli_info_get_version_str", "BLIS ")):
        function = getattr(library, symbol, None)
        if function is not None:
            function.restype = ctypes.c_char_p
            return label + " ".join(function().decode().split()[:2])
    # PyTorch asks the MKL that it has loaded for this text.
    mkl = re.search(r"Math Kernel Library Version ([\d.]+)", torch.__config__.show())
    if mkl:
        return f"MKL {mkl[1]}"
    if path is None:
        return None
    return "/".join(os.path.realpath(path).split("/")[-2:])  # such as blas/libblas.so.3.11.0


def _cublas() -> str | None:
    library = libraries.open_loaded(r"libcublas[-.]")
    if library is None:
        return None
    parts = [ctypes.c_int() for _ in range(3)]
    for index, part in enumerate(parts):
        if library.cublasGetProperty(index, ctypes.byref(part)) != 0:
            return None
    return "cuBLAS " + ".".join(str(part.value) for part in parts)


def _rocblas() -> str | None:
    library = libraries.open_loaded(r"librocblas[-.]")
    text = ctypes.create_string_buffer(256)
    if library is None or library.rocblas_get_version_string(text, ctypes.c_size_t(256)) != 0:
        return None
    return f"rocBLAS {text.value.decode()}"


def _dnn(device: Device) -> str | None:
    if not device.is_gpu:
        version = re.search(r"(?:MKL-DNN|oneDNN) v([\d.]+)", torch.__config__.show())
        return f"oneDNN {version[1]}" if version else None
    try:
        number = torch.backends.cudnn.version()
    except RuntimeError:  # a cuDNN that PyTorch refuses; ops that need none still run
        return None
    if not number:
        return None
    if device.backend == "rocm":
        return f"MIOpen {number // 1000000}.{number // 1000 % 1000}.{number % 1000}"
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return f"cuDNN {major}.{rest // 100}.{rest % 100}"


def _triton() -> str | None:
    # Read, not imported: the import is slow, and the distribution goes by several names.
    spec = importlib.util.find_spec("triton")
    source = read_text(spec.origin) if spec and spec.origin else ""
    version = re.search(r"^__version__ = ['\"](.+?)['\"]", source, re.MULTILINE)
    return version[1] if version else None


def describe(device: Device, nvml: Nvml | None, variables: dict[str, str]) -> Json:
    if device.backend == "cuda":
        runtime, blas = torch.version.cuda, _cublas()
        driver = nvml.driver_version() if nvml else None
    elif device.backend == "rocm":
        runtime, blas = torch.version.hip.partition("-")[0], _rocblas()
        driver = read_text("/sys/module/amdgpu/version").strip() or None
    else:
        runtime, blas, driver = "cpu", _cpu_blas(), None
    build = getattr(torch.version, "git_version", "")
    return {
        "backend": device.backend,
        "pytorch_version": str(torch.__version__),
        "pytorch_build": build if re.fullmatch("[0-9a-f]+", build) else None,
        "runtime_version": runtime,
        "gpu_arch": device.arch,
        "device": device.name,
        "units": device.units,
        "cache_bytes": device.cache_bytes,
        "power_limit_w": nvml.power_limit_w() if nvml else None,
        "driver_version": driver,
        "dnn_version": _dnn(device),
        "blas_version": blas,
        "triton_version": _triton(),
        "variables": [
            f"{name}={value}" for name, value in sorted(variables.items()) if name != "KFLEET_IMAGE"
        ],
        "image": variables.get("KFLEET_IMAGE"),
        "digests": _DIGESTS.entries(device.is_gpu),
    }


def _searched() -> list[str]:
    """Where a new file would make Python or the loader take other code."""
    paths = [f"{sys.prefix}/pyvenv.cfg", "/etc/ld.so.cache", "/etc/ld.so.preload"]
    for folder in libraries.search_path():
        paths += [f"{folder}/lib*.so*", f"{folder}/glibc-hwcaps/**/lib*.so*"]
    folders = [folder for folder in packages.FIRST_PATH if not folder.endswith(".zip")]
    if site.ENABLE_USER_SITE:  # it joins the path once it exists
        folders.append(site.getusersitepackages())
    for folder in folders:
        names = ("torch", "triton", "sitecustomize.py", "usercustomize.py")
        paths += [f"{folder}/{name}" for name in names]
        if packages.is_site_folder(folder):
            paths += [f"{folder}/*.pth", *sorted(glob.glob(f"{glob.escape(folder)}/*.pth"))]
    return paths


def watched_paths() -> list[str]:
    """Paths, and the patterns of lib/host/fingerprint.h."""
    package = os.path.dirname(torch.__file__)
    paths = [sys.executable, torch.__file__, torch.version.__file__, torch._C.__file__]
    paths += [f"{package}/lib", *_searched(), *_DIGESTS.watch]
    paths += libraries.loaded(libraries.computing() + r"|libcuda\.")
    # These wheels hold libraries that load only when first used.
    for wheel in ("cudnn", "cublas", "cu[0-9]*"):
        paths += sorted(glob.glob(f"{glob.escape(os.path.dirname(package))}/nvidia/{wheel}/lib"))
    paths = [path for path in paths if os.path.isabs(path)]
    if "KFLEET_IMAGE" in os.environ:  # The agent cannot follow a link from there into a mount.
        paths += [*map(os.path.realpath, paths)]
    return list(dict.fromkeys(paths))
