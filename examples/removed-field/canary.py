"""What an inference engine does at start-up to share GPU memory. This much needs no GPU."""

from cuda.bindings import runtime

handle = runtime.cudaIpcMemHandle_t()
print(len(handle.reserved), "bytes in an IPC handle")
