"""All-reduce a tensor with NCCL, through PyTorch, across all of the trial's GPUs."""

import ctypes
import os
import sys


def count_gpus():
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return 0
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def reduce(rank, size):
    import torch
    import torch.distributed as distributed

    torch.cuda.set_device(rank)
    meeting = "file://" + os.path.join(os.environ["TMPDIR"], "nccl")  # a file, so parallel trials need no ports
    distributed.init_process_group("nccl", init_method=meeting, rank=rank, world_size=size)
    values = torch.full((1024,), rank + 1.0, device="cuda")
    distributed.all_reduce(values)
    assert values.eq(size * (size + 1) / 2).all(), "the all-reduce gave a wrong sum"
    distributed.destroy_process_group()


if __name__ == "__main__":
    gpus = count_gpus()
    if not gpus:
        print("no GPU")
        sys.exit(125)
    import torch.multiprocessing

    torch.multiprocessing.spawn(reduce, (gpus,), nprocs=gpus)
    print(f"all-reduce over {gpus} GPU(s) is right")
