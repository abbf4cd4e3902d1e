"""This machine's GPUs, checked through NVML before each trial. We never reset a device or end others' work."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bisect_deps.trials.pools.cuda_order import bus_ids_by_cuda_number
from bisect_deps.trials.pools.slots import cut_into_slots

MIB = 1 << 20
PATIENCE = 30.0  # seconds for memory to come back
POLL_INTERVAL = 0.1
TOLERATED_MEMORY = 256 * MIB  # above a device's baseline
# The baseline is what a device had in use from the start, as for a desktop. It may reach the larger of these two.
LARGEST_BASELINE_SHARE = 0.1
LARGEST_BASELINE_BYTES = 768 * MIB


@dataclass(frozen=True)
class Driver:
    version: str
    cuda: str  # the newest CUDA that it supports, as in `12.4`
    names: list[str]  # of its devices

    @property
    def cuda_major(self) -> int:
        return int(self.cuda.split(".")[0])


def device_variables(devices: list[str], user_environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that give a trial these devices and no others."""
    if not devices:
        return {}
    variables = {"CUDA_VISIBLE_DEVICES": ",".join(devices)}
    if not _has_a_numbering(user_environ):  # NVML counts devices by bus, and CUDA by speed unless told otherwise
        variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    return variables


def _has_a_numbering(environ: Mapping[str, str]) -> bool:
    return "CUDA_VISIBLE_DEVICES" in environ or "CUDA_DEVICE_ORDER" in environ


class Gpus:
    """The devices, each known as CUDA knows it in a trial: by its number, or by its UUID or the start of that.

    With no driver, `driver` is None and all count as healthy.
    """

    def __init__(self) -> None:
        import pynvml

        self._nvml: Any = pynvml
        self._environ = dict(os.environ)
        self._baselines: dict[str, int] = {}
        self.driver: Driver | None = None
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self.driver = self._describe_driver()

    def slots(self, asked: str, per_trial: int, environ: Mapping[str, str]) -> list[list[str]]:
        """Return the devices that --gpus names, in groups of `per_trial`."""
        device_count = len(self.driver.names) if self.driver else None
        return cut_into_slots(asked, per_trial, environ.get("CUDA_VISIBLE_DEVICES"), device_count)

    def trouble(self, devices: list[str], stop: threading.Event) -> str | None:
        """Return why these devices cannot give a verdict, or None. Wait a while for their memory to come back."""
        if not self.driver:
            return None
        deadline = time.monotonic() + PATIENCE
        for device in devices:
            if device.isdigit() and self._numbers_may_differ and device not in self._bus_ids:
                continue  # better no check than that of another card
            try:
                if self._has_ecc_errors(device):
                    return f"GPU {device} has uncorrected ECC errors"
                if held := self._wait_for_memory(device, deadline, stop):
                    return f"GPU {device} still holds {held // MIB} MiB of other processes' memory"
            except self._nvml.NVMLError as error:
                if not _is_unsupported(error):
                    return f"GPU {device} does not answer: {error}"
        return None

    def _describe_driver(self) -> Driver:
        major, rest = divmod(self._nvml.nvmlSystemGetCudaDriverVersion(), 1000)  # 12040 means 12.4
        names = [self._name(index) for index in range(self._nvml.nvmlDeviceGetCount())]
        return Driver(str(self._nvml.nvmlSystemGetDriverVersion()), f"{major}.{rest // 10}", names)

    @property
    def _numbers_may_differ(self) -> bool:
        """Whether CUDA may number the cards otherwise than NVML. It counts cards of one model by bus too."""
        by_bus = not _has_a_numbering(self._environ) or self._environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
        return not by_bus and self.driver is not None and len(set(self.driver.names)) > 1

    @cached_property
    def _bus_ids(self) -> dict[str, str]:
        return bus_ids_by_cuda_number(self._environ)

    def _handle(self, device: str) -> Any:
        if not device.isdigit():
            return self._nvml.nvmlDeviceGetHandleByUUID(self._whole_uuid(device))
        if self._numbers_may_differ:
            return self._nvml.nvmlDeviceGetHandleByPciBusId(self._bus_ids[device])
        return self._nvml.nvmlDeviceGetHandleByIndex(int(device))

    def _whole_uuid(self, start: str) -> str:
        """CUDA takes the first characters of a UUID, and NVML does not."""
        for index in range(self._nvml.nvmlDeviceGetCount()):
            with suppress(self._nvml.NVMLError):  # another card's trouble
                uuid = str(self._nvml.nvmlDeviceGetUUID(self._nvml.nvmlDeviceGetHandleByIndex(index)))
                if uuid.startswith(start):
                    return uuid
        return start

    def _name(self, index: int) -> str:
        try:
            return str(self._nvml.nvmlDeviceGetName(self._nvml.nvmlDeviceGetHandleByIndex(index)))
        except self._nvml.NVMLError:
            return "unknown"

    def _wait_for_memory(self, device: str, deadline: float, stop: threading.Event) -> int:
        """Return the bytes that others still hold at the deadline, or 0 once the device is clean or `stop` is set."""
        while True:
            held = self._memory_above_baseline(device)
            if held <= TOLERATED_MEMORY or stop.wait(POLL_INTERVAL):
                return 0
            if time.monotonic() > deadline:
                return held

    def _memory_above_baseline(self, device: str) -> int:
        """Return the bytes in use above the device's baseline. The first call for a device sets its baseline."""
        memory = self._nvml.nvmlDeviceGetMemoryInfo(self._handle(device))
        largest_baseline = max(int(memory.total * LARGEST_BASELINE_SHARE), LARGEST_BASELINE_BYTES)
        baseline = self._baselines.setdefault(device, min(memory.used, largest_baseline))
        return int(memory.used - baseline)

    def _has_ecc_errors(self, device: str) -> bool:
        try:
            uncorrected = self._nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
            since_driver_load = self._nvml.NVML_VOLATILE_ECC
            return bool(self._nvml.nvmlDeviceGetTotalEccErrors(self._handle(device), uncorrected, since_driver_load))
        except (self._nvml.NVMLError, AttributeError):
            return False  # most cards have no ECC; a lost one is caught by the next question


def _is_unsupported(error: Exception) -> bool:
    """Whether NVML only declined to answer. Shared-memory devices and MIG slices do, and are healthy all the same."""
    return type(error).__name__.endswith(("NotSupported", "NoPermission", "NotFound"))
