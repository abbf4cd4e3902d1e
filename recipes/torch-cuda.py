"""Multiply two matrices on the GPU with PyTorch, and check the result against the CPU's."""

import ctypes
import sys

try:
    has_gpu = ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
except OSError:
    has_gpu = False
if not has_gpu:  # asked of the driver, since a PyTorch that cannot see a GPU that is there is a failure
    print("no GPU")
    sys.exit(125)

import torch

torch.manual_seed(0)
left, right = torch.randn(512, 512), torch.randn(512, 512)
torch.testing.assert_close((left.cuda() @ right.cuda()).cpu(), left @ right, rtol=1e-2, atol=1e-1)
print(f"torch {torch.__version__} agrees with the CPU on {torch.cuda.get_device_name()}")
