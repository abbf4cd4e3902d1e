"""GPUs: cut into slots, and checked through NVML before each trial. We never reset a device or end others' work."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bisect_deps.model.errors import BisectError

PATIENCE = 30.0  # for memory to come back
SLACK = 256 << 20
LARGEST_BASELINE = 0.1  # the share of a device that may be in use from the start, as by a desktop


@dataclass(frozen=True)
class Driver:
    version: str
    cuda: str
    names: list[str]


class Gpus:
    """With no driver, `driver` is None and every device counts as healthy."""

    def __init__(self) -> None:
        import pynvml

        self.nvml: Any = pynvml
        self.driver: Driver | None = None
        self._baseline: dict[str, int] = {}
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            cuda = pynvml.nvmlSystemGetCudaDriverVersion()
            names = [self._name(str(index)) for index in range(pynvml.nvmlDeviceGetCount())]
            self.driver = Driver(str(pynvml.nvmlSystemGetDriverVersion()), f"{cuda // 1000}.{cuda % 1000 // 10}", names)

    def _handle(self, device: str) -> Any:
        if device.isdigit():
            return self.nvml.nvmlDeviceGetHandleByIndex(int(device))
        return self.nvml.nvmlDeviceGetHandleByUUID(device)

    def _name(self, device: str) -> str:
        try:
            return str(self.nvml.nvmlDeviceGetName(self._handle(device)))
        except self.nvml.NVMLError:
            return "unknown"

    def slots(self, asked: str, per_trial: int, environ: Mapping[str, str]) -> list[list[str]]:
        devices = self._devices(asked, environ.get("CUDA_VISIBLE_DEVICES"))
        if len(set(devices)) < len(devices):
            raise BisectError(f"--gpus {asked} names a device twice")
        if len(devices) < per_trial:
            raise BisectError(f"a trial needs {per_trial} GPU(s), and --gpus {asked} gives {len(devices)}")
        return [devices[start : start + per_trial] for start in range(0, len(devices) - per_trial + 1, per_trial)]

    def _devices(self, asked: str, inherited: str | None) -> list[str]:
        visible = (
            None
            if inherited is None
            else [each.strip() for each in inherited.split(",") if each.strip() not in ("", "-1")]
        )
        if asked == "all":
            if not self.driver:
                raise BisectError("--gpus all: no NVIDIA driver answers; list the devices (--gpus 0,1) or leave it out")
            return [str(index) for index in range(len(self.driver.names))] if visible is None else visible
        devices = [each.strip() for each in asked.split(",")]
        if not all(each.isdigit() or each.startswith(("GPU-", "MIG-")) for each in devices):
            raise BisectError(f"--gpus takes `all`, or indexes or UUIDs such as 0,1; not {asked!r}")
        if visible is None:
            if self.driver and (
                absent := [each for each in devices if each.isdigit() and int(each) >= len(self.driver.names)]
            ):
                raise BisectError(f"--gpus names device {absent[0]}, and this machine has {len(self.driver.names)}")
            return devices
        if set(devices) <= set(visible):
            return devices
        if all(each.isdigit() and int(each) < len(visible) for each in devices):
            return [visible[int(each)] for each in devices]  # as CUDA would count them in this process
        raise BisectError(f"--gpus {asked} is not within the inherited CUDA_VISIBLE_DEVICES={inherited}")

    def trouble(self, devices: list[str], stop: threading.Event) -> str | None:
        """Why these devices cannot give a verdict, after a bounded wait for them to come clean."""
        deadline = time.monotonic() + PATIENCE
        for device in devices if self.driver else ():
            try:
                if self._has_ecc_errors(device):
                    return f"GPU {device} has uncorrected ECC errors"
                while (excess := self._excess(device)) > 0 and not stop.wait(0.1):
                    if time.monotonic() > deadline:
                        return f"GPU {device} still holds {(excess + SLACK) >> 20} MiB of other processes' memory"
            except self.nvml.NVMLError as error:
                if not _is_unsupported(error):
                    return f"GPU {device} does not answer: {error}"
        return None

    def _excess(self, device: str) -> int:
        memory = self.nvml.nvmlDeviceGetMemoryInfo(self._handle(device))
        allowed = min(memory.used, max(int(memory.total * LARGEST_BASELINE), 3 * SLACK))
        return int(memory.used - self._baseline.setdefault(device, allowed) - SLACK)

    def _has_ecc_errors(self, device: str) -> bool:
        try:
            kind, since = self.nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, self.nvml.NVML_VOLATILE_ECC
            return bool(self.nvml.nvmlDeviceGetTotalEccErrors(self._handle(device), kind, since))
        except (self.nvml.NVMLError, AttributeError):
            return False  # most cards have no ECC; a lost one is caught by the next question


def _is_unsupported(error: Exception) -> bool:
    """Shared-memory devices and MIG slices do not answer every question, and are healthy all the same."""
    return type(error).__name__.endswith(("NotSupported", "NoPermission", "NotFound"))
