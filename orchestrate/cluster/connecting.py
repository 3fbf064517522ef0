"""Reaching a cluster, or starting one on this machine."""

from __future__ import annotations

import logging
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security
from distributed.utils import silence_logging_cmgr

from orchestrate.cluster import ClusterError
from orchestrate.connectors.urls import is_loopback

_LOOPBACK = "127.0.0.1"
_CONNECT_WITHIN = 5  # Seconds.
_START_WITHIN = 120
_LOCAL_THREADS = 8  # For each process, so that passes that wait for a server can overlap.
_PACKAGES = ("orchestrate-bulk", "distributed")


@contextmanager
def connected(cluster: str | Client) -> Iterator[Client]:
    """A client that was passed in is left open."""
    with ExitStack() as stack:
        if cluster == "local":
            client = stack.enter_context(_local())
        elif isinstance(cluster, str):
            # Dask logs a lost scheduler at length.
            stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
            client = stack.enter_context(_client_of(cluster))
        elif isinstance(cluster, Client) and cluster.status == "running" and not cluster.asynchronous:
            client = cluster
        else:
            raise ClusterError('cluster takes an address, "local", or an open, synchronous Dask Client.')
        _check_members(client)
        yield client


def _client_of(address: str) -> Client:
    if not (parts := re.fullmatch(r"(tcp://|tls://)?\[?([^/]+?)]?:\d+", address)):
        raise ClusterError(f'"{address}" is not a cluster. Give tls://HOST:PORT, tcp://HOST:PORT or local.')
    if not (parts[1] or is_loopback(parts[2])):
        fix = f"Give tls://{address}, or tcp://{address} to allow that."
        raise ClusterError(f"records would cross the network to {parts[2]} unencrypted. {fix}")
    client = Client.__new__(Client)  # One that fails to start must still be closed, or it delays the exit.
    try:
        Client.__init__(client, address, timeout=_CONNECT_WITHIN, set_as_default=False)
    except (OSError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        with suppress(AttributeError):  # It failed before it had anything to close.
            client.close()
        raise ClusterError(
            f"no Dask scheduler can be reached here ({error}). Check the address, that `dask scheduler` is "
            "running and, for TLS, DASK_DISTRIBUTED__COMM__TLS__CA_FILE and __CLIENT__CERT.",
            address,
        ) from None
    return client


def _check_members(client: Client) -> None:
    """Asks by the standard library's functions, which work whatever else is installed there."""
    address = client.scheduler_info()["address"]
    if not client.nthreads():
        raise ClusterError(f"this scheduler has no workers. Start one with `dask worker {address}`.", address)
    for package in _PACKAGES:
        found = client.run(version, package, on_error="return")
        try:
            found[address] = client.run_on_scheduler(version, package)
        except ImportError as error:
            found[address] = error
        for member, theirs in found.items():
            require_same(package, version(package), theirs if isinstance(theirs, str) else "", member)


def versions() -> dict[str, str]:
    """Pickles carry objects and bytecode, so these must be the same throughout."""
    python = ".".join(platform.python_version_tuple()[:2])
    return {"Python": python} | {package: version(package) for package in _PACKAGES}


def require_same(package: str, ours: str, theirs: str, member: str) -> None:
    if theirs != ours:
        has = f"{package} {theirs}" if theirs else f"no {package}"
        cause = f"this member of the cluster has {has}, and the coordinator has {ours}."
        raise ClusterError(f"{cause} Install the same version on all, and restart them.", member)


@contextmanager
def _local() -> Iterator[Client]:
    """The scheduler is in this process, so its workers end when this does, however it ends.

    Dask runs any code it is sent. A key made for the occasion keeps this machine's other users out.
    """
    security = Security.temporary()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="orchestrate-")))
        with dask.config.set({"distributed.scheduler.http.routes": [], "temporary-directory": str(folder)}):
            scheduler = LocalCluster(
                n_workers=0,
                host=_LOOPBACK,
                security=security,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},  # It listens even with no routes.
                silence_logs=logging.CRITICAL,
            )
        stack.enter_context(scheduler)
        (key := folder / "key.pem").write_text(f"{security.tls_worker_key}{security.tls_worker_cert}")
        workers = [
            stack.enter_context(_worker(scheduler.scheduler_address, key, folder)) for _ in range(CPU_COUNT)
        ]
        client = stack.enter_context(Client(scheduler, set_as_default=False))
        deadline = time.monotonic() + _START_WITHIN
        while len(client.nthreads()) < len(workers):
            if time.monotonic() > deadline or any(worker.poll() is not None for worker in workers):
                raise ClusterError("The local workers did not start. Run `dask worker --help` to see why.")
            time.sleep(0.02)
        yield client


@contextmanager
def _worker(scheduler: str, key: Path, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Not by multiprocessing, which would run the user's script again, and with it the script's loads."""
    command = [
        *(sys.executable, "-P", "-m", "distributed.cli.dask_worker", scheduler, "--no-nanny"),
        *("--host", _LOOPBACK, "--no-dashboard", "--dashboard-address", f"{_LOOPBACK}:0"),
        *("--tls-ca-file", str(key), "--tls-cert", str(key), "--local-directory", str(folder)),
        *("--nthreads", str(_LOCAL_THREADS), "--memory-limit", "0", "--death-timeout", "30"),
    ]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "PYTHONUNBUFFERED": "1",
        "DASK_LOGGING__DISTRIBUTED": "critical",
        "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
    }
    # A session of its own, so that Ctrl-C lets its requests finish. Standard output is for the result.
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=2, start_new_session=True
    ) as worker:
        try:
            yield worker
        finally:
            worker.kill()
