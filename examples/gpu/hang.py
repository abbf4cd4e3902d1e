"""Hangs on purpose with the newer cuda-bindings, while a child in a session of its own holds GPU memory."""

import subprocess
import sys

import cuda.bindings

HOLD = "import time, torch; held = torch.empty(8 << 30, dtype=torch.uint8, device='cuda'); print(); time.sleep(3600)"

child = subprocess.Popen([sys.executable, "-uc", HOLD], start_new_session=True, stdout=subprocess.PIPE)
assert child.stdout.readline(), "the child got no GPU memory"
subprocess.run(["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader"], check=True)
if not cuda.bindings.__version__.startswith("13.3."):
    child.wait()
