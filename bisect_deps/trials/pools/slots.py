"""From the words of --gpus to slots: the groups of devices that one trial gets at a time."""

from __future__ import annotations

from itertools import takewhile

from bisect_deps.model.errors import BisectError

_UUID_PREFIXES = ("GPU-", "MIG-")


def cut_into_slots(asked: str, per_trial: int, inherited: str | None, device_count: int | None) -> list[list[str]]:
    """Return as many full slots as the devices that were asked for make.

    `inherited` is the user's CUDA_VISIBLE_DEVICES, if it is set. `device_count` is None when no driver answers.
    """
    if asked == "all":
        devices = _all_devices(inherited, device_count)
    else:
        devices = _listed_devices(asked, inherited, device_count)
    if len(set(devices)) < len(devices):
        raise BisectError(f"--gpus {asked} names a device twice")
    if len(devices) < per_trial:
        raise BisectError(
            f"a trial needs {per_trial} GPU(s), and --gpus {asked} gives {len(devices)}; "
            "check --gpus, --gpus-per-trial and CUDA_VISIBLE_DEVICES"
        )
    last_start = len(devices) - per_trial
    return [devices[start : start + per_trial] for start in range(0, last_start + 1, per_trial)]


def _all_devices(inherited: str | None, device_count: int | None) -> list[str]:
    if device_count is None:
        raise BisectError("--gpus all: no NVIDIA driver answers; list the devices (--gpus 0,1) or leave it out")
    if inherited is not None:
        return _visible_devices(inherited)
    return [str(index) for index in range(device_count)]


def _listed_devices(asked: str, inherited: str | None, device_count: int | None) -> list[str]:
    devices = _split(asked)
    if not all(map(_is_device, devices)):
        raise BisectError(f"--gpus takes `all`, or indexes or UUIDs such as 0,1; not {asked!r}")
    if inherited is None:
        if device_count is not None:
            _refuse_absent(devices, device_count)
        return devices
    visible = _visible_devices(inherited)
    if set(devices) <= set(visible):
        return devices
    if all(device.isdigit() and int(device) < len(visible) for device in devices):
        return [visible[int(device)] for device in devices]  # as CUDA would count them in this process
    raise BisectError(
        f"--gpus {asked} is not within the inherited CUDA_VISIBLE_DEVICES={inherited}; "
        "choose from those devices, or unset the variable"
    )


def _refuse_absent(devices: list[str], device_count: int) -> None:
    for device in devices:
        if device.isdigit() and int(device) >= device_count:
            raise BisectError(
                f"--gpus names device {device}, and this machine has {device_count}; devices are numbered from 0"
            )


def _visible_devices(inherited: str) -> list[str]:
    """As for CUDA, the list ends at the first entry that is no device, such as -1."""
    return list(takewhile(_is_device, _split(inherited)))


def _is_device(entry: str) -> bool:
    return entry.isdigit() or entry.startswith(_UUID_PREFIXES)


def _split(devices: str) -> list[str]:
    return [device.strip() for device in devices.split(",")]
