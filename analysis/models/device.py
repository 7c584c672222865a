"""The choice of device and precision, and the division of CPU threads among parallel tasks.

Run as a program, this module prints the names of the usable GPUs as JSON.
"""

import json
import os
from collections.abc import Callable, Iterator, Sequence

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from nicheboard.analysis.config.option_types import DeviceName
from nicheboard.analysis.core.arrays import FloatArray
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.core.parallel import count_usable_cores, is_worker_thread, map_in_threads

# Lets the pipeline pass a device on without importing torch.
type Device = torch.device

_MAX_FREE_MEMORY_PROPORTION = 0.25


def select_device(name: DeviceName) -> Device:
    """Return the device `name`, where "auto" is CUDA if it is available.

    Also limits PyTorch's threads to the usable cores. Raises `InputError` if CUDA is requested but
    unavailable.
    """
    # PyTorch counts the host's cores and ignores a container's quota.
    torch.set_num_threads(min(torch.get_num_threads(), count_usable_cores()))
    if name == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        # cuBLAS is deterministic only with a fixed workspace, set before its first call.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        return torch.device("cuda")
    if name == "cuda":
        raise InputError(
            "PyTorch finds no CUDA device here. Check the driver and that PyTorch is a CUDA "
            'build, or set the device to "cpu".',
            options=["device"],
        )
    return torch.device("cpu")


def select_fast_dtype(device: Device) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively, else float32. Emulation is far slower."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if is_native else torch.float32


def get_device_name(device: Device) -> str:
    """Return the GPU's model name, or "CPU"."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"


def to_device_if_it_fits(array: FloatArray, device: Device) -> Tensor:
    """Return `array` as a tensor on `device`, or on the CPU if it would fill too much of a GPU.

    The caller must move each chunk that it uses to `device`.
    """
    if device.type == "cuda":
        free_bytes, _ = torch.cuda.mem_get_info()
        if array.nbytes >= _MAX_FREE_MEMORY_PROPORTION * free_bytes:
            return torch.as_tensor(array, device="cpu")
    return torch.as_tensor(array, device=device)


def map_with_thread_limits[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], max_workers: int | None = None
) -> Iterator[Result]:
    """Yield `function` of each item in order, dividing the PyTorch and BLAS threads among workers.

    For small matrix products this is faster than using all threads in each product.
    """
    thread_count = torch.get_num_threads()
    worker_count = min(thread_count, len(items), max_workers or thread_count)
    if worker_count < 2 or is_worker_thread():
        yield from map(function, items)
        return
    threads_per_worker = thread_count // worker_count
    try:
        torch.set_num_threads(threads_per_worker)
        with threadpool_limits(threads_per_worker, "blas"):
            yield from map_in_threads(function, items, worker_count)
    finally:
        torch.set_num_threads(thread_count)


if __name__ == "__main__":
    # `device_count` includes GPUs whose driver is too old to be used.
    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    print(json.dumps([torch.cuda.get_device_name(index) for index in range(gpu_count)]))
