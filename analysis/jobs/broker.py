"""Distribute jobs over Celery and Redis.

A message holds only a job's id. Everything else is in the shared directory of studies.
"""

import os
import ssl
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from nicheboard.analysis.core.errors import InputError

from .devices import Machine, detect_machine, register_worker
from .job import Job, list_jobs
from .supervisor import supervise_job

try:
    from celery import Celery
    from kombu.exceptions import OperationalError
    from kombu.utils.url import parse_url
    from redis import RedisError
except ImportError as error:
    raise InputError(
        'A broker needs Celery. Install it with: pip install "celery[redis]"'
    ) from error

_TASK_NAME = "nicheboard.job"
_DEFAULT_QUEUE = "nicheboard"
_GPU_QUEUE = "nicheboard-cuda"
_CONNECT_TIMEOUT_SECONDS = 3
_POLL_SECONDS = 1
_RESEND_INTERVAL_SECONDS = 60
_TLS_VERIFICATION = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
_PRIVATE_AUTHORITY_ADVICE = (
    "For a private certificate authority, add ?ssl_ca_certs=FILE to the broker's address."
)


def validate_broker(broker: str) -> None:
    """Raise InputError if the broker at the URL `broker` cannot be reached."""
    with _connect_to_broker(broker):
        pass


def send_job(broker: str, job: Job) -> None:
    """Send `job` to the workers. A duplicate message is harmless."""
    queue = _GPU_QUEUE if job.spec.device == "cuda" else _DEFAULT_QUEUE
    with _connect_to_broker(broker) as app:
        app.send_task(_TASK_NAME, [job.id], queue=queue, retry=False)


def run_worker(directory: Path, broker: str) -> None:
    """Run the jobs of `directory` until interrupted: one on each GPU, or else one on the CPU."""
    if not (root := directory.resolve()).is_dir():
        raise InputError(
            f"{directory} is not a directory. Give the directory of studies that is served."
        )
    machine = detect_machine(str(os.getpid()))
    devices = machine.select_devices("auto")
    active_job_ids: set[str] = set()

    def run_job(job_id: str) -> None:
        active_job_ids.add(job_id)
        try:
            for job in list_jobs(root):
                if job.id == job_id:
                    supervise_job(job, machine)
        finally:
            active_job_ids.discard(job_id)

    with _connect_to_broker(broker) as app, register_worker(root, machine):
        app.task(name=_TASK_NAME)(run_job)
        threading.Thread(
            target=_requeue_orphaned_jobs, args=[root, broker, machine, active_job_ids], daemon=True
        ).start()
        names = ", ".join(device.name for device in devices)
        print(
            f"Nicheboard takes the jobs of {directory}, on: {names}.", file=sys.stderr, flush=True
        )
        app.Worker(
            hostname=machine.cpu.key.replace(" ", "-"),
            queues=[_DEFAULT_QUEUE, *([_GPU_QUEUE] if machine.gpus else [])],
            pool="threads",
            concurrency=len(devices),
            loglevel="WARNING",
            quiet=True,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        ).start()


def _requeue_orphaned_jobs(
    root: Path, broker: str, machine: Machine, active_job_ids: set[str]
) -> None:
    """While a device is idle, resend the jobs of dead workers and those that the broker lost.

    Redis would redeliver a message only after its visibility timeout, which must exceed the
    duration of the longest job.
    """
    resend_times: dict[tuple[str, int], float] = {}
    while True:
        time.sleep(_POLL_SECONDS)
        # The broker or the directory may be temporarily unavailable.
        with suppress(InputError, OSError):
            for job, state in list_jobs(root).items():
                is_unclaimed = state.brokered and state.status == "queued" and not state.claimed
                is_idle = len(active_job_ids) < len(machine.select_devices("auto"))
                attempt = job.id, state.attempt_count
                is_due = time.monotonic() > resend_times.get(attempt, 0)
                if is_unclaimed and is_idle and is_due and machine.select_devices(job.spec.device):
                    send_job(broker, job)
                    resend_times[attempt] = time.monotonic() + _RESEND_INTERVAL_SECONDS


@contextmanager
def _connect_to_broker(broker: str) -> Iterator[Celery]:
    """Yield a connected Celery app. Errors name only the host, as the URL may hold a password."""
    address = urlsplit(broker)
    if address.scheme not in ("redis", "rediss") or not address.hostname:
        raise InputError("The broker's address should be like redis://HOST:6379/0.")
    url, tls_options = _split_tls_options(broker)
    with Celery("nicheboard", broker=url, set_as_current=False) as app:
        app.conf.update(
            broker_use_ssl=tls_options,
            accept_content=["json"],
            task_acks_late=True,
            task_ignore_result=True,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
            broker_connection_max_retries=None,
            broker_transport_options={"socket_connect_timeout": _CONNECT_TIMEOUT_SECONDS},
        )
        try:
            with app.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
            yield app
        except (OperationalError, RedisError) as error:
            if verification_error := _find_verification_error(error):
                raise InputError(
                    f"The certificate of the broker at {address.hostname} cannot be verified "
                    f"({verification_error.verify_message.rstrip('.')}). Use the host name that it "
                    f"was issued for. {_PRIVATE_AUTHORITY_ADVICE}"
                ) from error
            raise InputError(
                f"The broker at {address.hostname} cannot be reached. Check that Redis runs "
                "there, and its port and password."
            ) from error


def _split_tls_options(broker: str) -> tuple[str, dict[str, Any]]:
    """Return `broker` without its `ssl_` parameters, and the TLS options, with verification on.

    Kombu verifies nothing by default, and lets any such parameter replace all configured options.
    """
    address, options = urlsplit(broker), parse_url(broker).get("ssl", {})
    if address.scheme == "redis" and not options:
        return broker, {}
    if any(options.get(name, value) != value for name, value in _TLS_VERIFICATION.items()):
        raise InputError(
            "The broker's certificate and host name are always verified. Remove ssl_cert_reqs and "
            f"ssl_check_hostname from its address. {_PRIVATE_AUTHORITY_ADVICE}"
        )
    query = urlencode([pair for pair in parse_qsl(address.query) if pair[0] not in options])
    return address._replace(query=query).geturl(), options | _TLS_VERIFICATION


def _find_verification_error(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    if error is None or isinstance(error, ssl.SSLCertVerificationError):
        return error
    return _find_verification_error(error.__cause__ or error.__context__)
