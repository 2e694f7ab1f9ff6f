"""Reaching a cluster, or starting one inside this process, and leaving the process as it was."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock
from urllib.parse import urlsplit

from hogwild.config.variables import exported
from hogwild.errors import InputError, require
from hogwild.runtime.plan import machine

LOCAL = "local"
_KNOCKING, _JOINING = 3.0, 12.0  # Seconds.
_QUIET = {"logging_level": logging.CRITICAL, "log_to_driver": False}
_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0"}
# Ray's switch for clusters of several machines, whatever its name says. Its own processes read it as they start.
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_OBJECT_STORE = 500_000_000  # Bytes. Ray's default is almost a third of the machine's memory.


class Cluster(NamedTuple):
    """What it takes for another process to join."""

    address: str
    modules: list[str]  # The paths of the user's own, which Ray sends to the nodes.


def check(address: object) -> None:
    """Refuse what can be refused without importing Ray, which itself would go on trying for minutes."""
    require("--ray", "ray", "ray")
    if address in (LOCAL, "auto"):
        return
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not isinstance(address, str) or "/" in address or not host or not port:
        raise InputError(
            f"--ray cannot be {address!r}. Give the HOST:PORT that `ray start` prints, auto for the cluster that this "
            "machine is in, or local to start one. Ray Client's addresses are not supported."
        )
    try:
        _within(_KNOCKING, lambda: socket.create_connection((host, port), _KNOCKING).close())
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or str(error) or "no answer"
        raise InputError(
            f"Cannot reach Ray at {address}: {cause}. Check the address, and that Ray is running."
        ) from None


def _within(seconds: float, work: Any) -> None:
    """For work that has no time limit of its own. It is left running if it overruns."""
    outcome = Future[None]()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    outcome.result(seconds)


def reason(error: BaseException) -> str:
    """Ray's messages run to many lines, of which the last says most."""
    return (str(error).strip() or type(error).__name__).splitlines()[-1].strip()[:300]


def use_rays_folder() -> None:
    """For a process on a node. Ray kills it with no chance to tidy up, so its temporary files go among Ray's own."""
    import ray

    tempfile.tempdir = ray.get_runtime_context().get_temp_dir()


def _own_modules() -> list[str]:
    """Those that were imported from the current folder: an environment's, say, or a wrapper's."""
    here, found = Path.cwd(), []
    for name, module in list(sys.modules.items()):
        file = (
            None if "." in name or name in ("hogwild", "__main__") else getattr(module, "__dict__", {}).get("__file__")
        )
        path = Path(file or "")
        path = path.parent if path.name == "__init__.py" else path
        if path.parent == here and path.stem == name and (path.is_dir() or path.suffix == ".py"):
            found.append(str(path))
    return found


@contextlib.contextmanager
def _on_loopback() -> Iterator[None]:
    """Otherwise Ray takes a loopback address for this machine's public one."""
    import ray

    with exported(_LOOPBACK), mock.patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield


@contextlib.contextmanager
def private() -> Iterator[Any]:
    """Gives Ray. The nodes that are started meanwhile listen only on loopback, and tell no one of anything."""
    import ray

    if not (
        hasattr(ray._private.node.Node, "start_api_server")
        and hasattr(ray._private.ray_constants, "ENABLE_RAY_CLUSTER")
    ):
        raise InputError(f"A private cluster cannot be made with Ray {ray.__version__}. Give a cluster's address.")
    # With no dashboard, the API server does only the usage reports. Even with those off, it asks the clouds' metadata
    # services where it is. So it is not started.
    with _on_loopback(), exported(_NO_REPORTS), mock.patch.object(ray._private.node.Node, "start_api_server"):
        yield ray


@contextlib.contextmanager
def _embedded(modules: list[str]) -> Iterator[tuple[Any, str]]:
    with tempfile.TemporaryDirectory(prefix="ray", dir=_short_folder(), ignore_cleanup_errors=True) as folder:
        terminate = signal.getsignal(signal.SIGTERM)
        with private() as ray:
            resources = {"num_cpus": machine.usable_cores(), "num_gpus": 0, "object_store_memory": _OBJECT_STORE}
            try:
                found = ray.init(LOCAL, include_dashboard=False, _temp_dir=folder, **resources, **_options(modules))
            except Exception as error:
                ray.shutdown()
                raise InputError(f"Cannot start Ray: {reason(error)}") from error
            finally:
                if threading.current_thread() is threading.main_thread() and terminate is not None:
                    signal.signal(signal.SIGTERM, terminate)
        try:
            yield ray, found.address_info["gcs_address"]
        finally:
            ray.shutdown()


def _short_folder() -> str | None:
    """Ray makes sockets deep inside it, and a socket's path may be only 107 bytes long."""
    return "/tmp" if len(tempfile.gettempdir()) > 24 and os.access("/tmp", os.W_OK) else None


def _options(modules: list[str]) -> dict[str, Any]:
    return {**_QUIET, "runtime_env": {"py_modules": modules} if modules else None}


@contextlib.contextmanager
def joined(cluster: Cluster) -> Iterator[Any]:
    """Gives Ray, as one of the cluster's drivers. What it starts there ends when it leaves, or dies."""
    check(cluster.address)
    import ray

    local = urlsplit(f"//{cluster.address}").hostname in ("127.0.0.1", "localhost", "::1")
    try:
        with _on_loopback() if local else contextlib.nullcontext(), exported(_NO_REPORTS):
            # In a thread, Ray also leaves the handlers of signals alone.
            _within(_JOINING, lambda: ray.init(cluster.address, **_options(cluster.modules)))
    except Exception as error:
        cause = f"no answer in {_JOINING:g} s" if isinstance(error, TimeoutError) else reason(error).rstrip(".")
        raise InputError(
            f"Cannot join Ray at {cluster.address}: {cause}. Run this on one of the cluster's machines, "
            "with the address that `ray start` printed."
        ) from None
    try:
        yield ray
    finally:
        ray.shutdown()


@contextlib.contextmanager
def opened(address: str) -> Iterator[tuple[Any, Cluster]]:
    """Gives Ray and its cluster. Make the plans first, so that the user's modules have been imported."""
    check(address)
    modules = _own_modules()
    if "ray" in sys.modules and (ray := sys.modules["ray"]).is_initialized():
        if address != "auto" and address != ray.get_runtime_context().gcs_address:
            raise InputError('This program is already connected to Ray. Give ray="auto", or call ray.shutdown() first.')
        yield ray, Cluster(ray.get_runtime_context().gcs_address, modules)
    elif address == LOCAL:
        with _embedded(modules) as (ray, address):
            yield ray, Cluster(address, modules)
    else:
        with joined(Cluster(address, modules)) as ray:
            yield ray, Cluster(ray.get_runtime_context().gcs_address, modules)
