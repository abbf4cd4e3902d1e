"""Asks CUDA how it numbers the devices. It counts the fastest first, while NVML counts by bus."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping

_TIMEOUT = 60  # seconds
# In a process of its own, since CUDA reads its variables once, and would stay loaded in ours.
_PRINT_BUS_IDS = """
import ctypes
cuda = ctypes.CDLL("libcuda.so.1")
count, device, bus_id = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(32)
assert cuda.cuInit(0) == cuda.cuDeviceGetCount(ctypes.byref(count)) == 0
for number in range(count.value):
    assert cuda.cuDeviceGet(ctypes.byref(device), number) == 0
    assert cuda.cuDeviceGetPCIBusId(bus_id, len(bus_id), device) == 0
    print(bus_id.value.decode())
"""


def bus_ids_by_cuda_number(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the card that each number in CUDA_VISIBLE_DEVICES means, or nothing if CUDA does not answer."""
    seeing_all = {name: value for name, value in environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    command = [sys.executable, "-I", "-c", _PRINT_BUS_IDS]
    try:
        done = subprocess.run(command, env=seeing_all, capture_output=True, text=True, timeout=_TIMEOUT, check=True)
    except (OSError, subprocess.SubprocessError):
        return {}
    return {str(number): bus_id for number, bus_id in enumerate(done.stdout.split())}
