"""Compile a Triton kernel, run it on the GPU, and check its result."""

import ctypes
import sys

try:
    has_gpu = ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
except OSError:
    has_gpu = False
if not has_gpu:
    print("no GPU")
    sys.exit(125)

import torch
import triton
import triton.language as tl


@triton.jit
def squares(source, target, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + places, mask=places < count)
    tl.store(target + places, values * values, mask=places < count)


numbers = torch.arange(1000, dtype=torch.float32, device="cuda")
result = torch.empty_like(numbers)
squares[(triton.cdiv(len(numbers), 128),)](numbers, result, len(numbers), BLOCK=128)
torch.testing.assert_close(result.cpu(), numbers.cpu() ** 2)
print(f"triton {triton.__version__} compiled and ran a kernel")
