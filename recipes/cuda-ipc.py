"""Share device memory between two processes through cuda-bindings, passing the IPC handle's bytes."""

import ctypes
import subprocess
import sys

MESSAGE = b"written by the parent"


def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def call(function, *arguments):
    status, *results = function(*arguments)
    if int(status):
        raise RuntimeError(f"{function.__name__}: {status!r}")
    return results[0] if results else None


def share(runtime):
    memory = call(runtime.cudaMalloc, len(MESSAGE))
    call(runtime.cudaMemcpy, memory, MESSAGE, len(MESSAGE), runtime.cudaMemcpyKind.cudaMemcpyHostToDevice)
    call(runtime.cudaDeviceSynchronize)
    handle = call(runtime.cudaIpcGetMemHandle, memory)
    # Inference engines pass handles through this field.
    seen = subprocess.run([sys.executable, __file__, bytes(handle.reserved).hex()], stdout=subprocess.PIPE, check=True)
    assert seen.stdout == MESSAGE, "the other process read other bytes"
    call(runtime.cudaFree, memory)
    print("the other process read our device memory")


def read(runtime, handle_bytes):
    handle = runtime.cudaIpcMemHandle_t()
    handle.reserved = handle_bytes
    memory = call(runtime.cudaIpcOpenMemHandle, handle, runtime.cudaIpcMemLazyEnablePeerAccess)
    copy = bytearray(len(MESSAGE))
    call(runtime.cudaMemcpy, copy, memory, len(copy), runtime.cudaMemcpyKind.cudaMemcpyDeviceToHost)
    call(runtime.cudaIpcCloseMemHandle, memory)
    sys.stdout.buffer.write(copy)


if __name__ == "__main__":
    if not has_gpu():
        print("no GPU")
        sys.exit(125)
    from cuda.bindings import runtime

    read(runtime, bytes.fromhex(sys.argv[1])) if sys.argv[1:] else share(runtime)
