"""The machines that can run jobs, and their CPUs and GPUs."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Final
from urllib.parse import quote

from filelock import FileLock

from nicheboard.analysis.config.frozen_model import FrozenModel
from nicheboard.analysis.config.option_types import DeviceName
from nicheboard.analysis.core.atomic_files import write_text_atomically
from nicheboard.analysis.core.errors import InputError

from .job import JOBS_DIRECTORY_NAME, create_jobs_directory, is_lock_held

# -P keeps the working directory off the import path.
PYTHON_COMMAND: Final = (sys.executable, "-P")
VISIBLE_GPUS_VARIABLE: Final = "CUDA_VISIBLE_DEVICES"

# Run as a script, this module prints the names of the GPUs as JSON.
_GPU_PROBE_MODULE = "nicheboard.analysis.models.device"


class ComputeDevice(FrozenModel):
    """A CPU or GPU, which runs one job at a time.

    Attributes:
        name: the description that users see.
        key: an identifier that is unique across machines.
        gpu: the value of CUDA_VISIBLE_DEVICES that selects it, or None for a CPU.
    """

    name: str
    key: str
    gpu: str | None = None


class Machine(FrozenModel):
    """The devices of this machine or of a Celery worker."""

    cpu: ComputeDevice
    gpus: tuple[ComputeDevice, ...]

    def select_devices(self, device_name: DeviceName) -> tuple[ComputeDevice, ...]:
        """Return the devices that match `device_name`. "auto" means the GPUs, if there are any."""
        uses_gpu = device_name == "cuda" or (device_name == "auto" and self.gpus)
        return self.gpus if uses_gpu else (self.cpu,)


@cache
def detect_machine(worker_id: str = "") -> Machine:
    """Return this machine's devices. `worker_id` distinguishes several workers on one host."""
    host = socket.gethostname()
    gpu_names = _detect_gpu_names()
    if VISIBLE_GPUS_VARIABLE in os.environ:
        gpu_ids = os.environ[VISIBLE_GPUS_VARIABLE].split(",")
    else:
        gpu_ids = [str(index) for index in range(len(gpu_names))]
    gpus = tuple(
        ComputeDevice(name=f"{name} on {host}", key=f"{host} GPU {gpu_id}", gpu=gpu_id)
        for gpu_id, name in zip(gpu_ids, gpu_names, strict=False)
    )
    cpu = ComputeDevice(name=f"CPU of {host}", key=f"{host} CPU {worker_id}")
    return Machine(cpu=cpu, gpus=gpus)


def get_device_lock(root: Path, device: ComputeDevice) -> FileLock:
    """Return the lock that a job holds while it runs on `device`."""
    return FileLock(root / JOBS_DIRECTORY_NAME / "devices" / f"{quote(device.key, safe='')}.lock")


@contextmanager
def register_worker(root: Path, machine: Machine) -> Iterator[None]:
    """List `machine` as a worker for the servers of `root`, until the block or the process ends."""
    path = create_jobs_directory(root) / "workers" / f"{quote(machine.cpu.key, safe='')}.json"
    lock_path = path.with_suffix(".lock")
    write_text_atomically(path, machine.model_dump_json())
    try:
        with FileLock(lock_path):
            yield
    finally:
        path.unlink(missing_ok=True)
        lock_path.unlink(missing_ok=True)


def list_usable_devices(root: Path, brokered: bool, device_name: DeviceName) -> list[ComputeDevice]:
    """Return the devices that match `device_name`, on the workers if `brokered` and else here.

    Raises:
        InputError: `device_name` is "cuda" and there is no GPU.
    """
    machines = list(_iter_workers(root)) if brokered else [detect_machine()]
    devices = [device for machine in machines for device in machine.select_devices(device_name)]
    if devices or device_name != "cuda":
        return devices
    if brokered:
        raise InputError(
            "No worker with a CUDA device is running. Start `nicheboard worker` on a GPU host, or "
            "choose another device."
        )
    raise InputError(
        "There is no CUDA device here. Check the driver and that PyTorch is a CUDA build, or "
        "choose the CPU."
    )


def _detect_gpu_names() -> list[str]:
    """Query the GPUs in a subprocess, because CUDA must never start in the web server."""
    if version("torch").endswith("+cpu"):
        return []
    probe = subprocess.run([*PYTHON_COMMAND, "-m", _GPU_PROBE_MODULE], capture_output=True)
    return [] if probe.returncode else list(json.loads(probe.stdout.splitlines()[-1]))


def _iter_workers(root: Path) -> Iterator[Machine]:
    for path in sorted((root / JOBS_DIRECTORY_NAME / "workers").glob("*.json")):
        with suppress(FileNotFoundError):
            if is_lock_held(FileLock(path.with_suffix(".lock"))):
                yield Machine.model_validate_json(path.read_bytes())
