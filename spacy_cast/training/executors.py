"""Running independent tasks on Ray, on this machine or on a cluster."""

import logging
import secrets
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from spacy.util import import_file
from thinc.api import get_torch_default_device, require_gpu

from ..errors import CastError
from ..private_api.ray_api import disable_api_server
from ..private_api.srsly_api import preserve_json_floats
from ..util.environment import override_environment


class RayExecutor:
    """Submits tasks to the initialised module `ray`.

    code: A Python file that each worker imports first.
    use_gpu: Whether each task takes a GPU, if the cluster has any.
    """

    def __init__(self, ray: Any, code: Path | None, *, use_gpu: bool):
        self._ray, self._code = ray, code and code.read_bytes()
        use_gpu = use_gpu and "GPU" in ray.cluster_resources()
        self._resource = "GPU" if use_gpu else "CPU"
        self._options = {
            "num_gpus": 1 if use_gpu else 0,
            "max_calls": 0,  # Reuse a worker, and what it has loaded, for the next task.
            "scheduling_strategy": "SPREAD",
            # Workers share cores, so an idle thread must not spin.
            "runtime_env": {"env_vars": {"OMP_WAIT_POLICY": "PASSIVE"}},
        }

    def share(self, build_context: Callable[[], Any]) -> Any:
        """Return a handle for `map`. Each worker calls `build_context` once, without our files."""
        return self._ray.put((self._code, build_context))

    def list_nodes(self) -> dict[str, dict[str, float]]:
        """Return the resources of each live node that can run a task, by the node's id."""
        return {
            node["NodeID"]: node["Resources"]
            for node in self._ray.nodes()
            if node["Alive"] and {"CPU", self._resource} <= node["Resources"].keys()
        }

    def count_devices(self) -> int:
        """Return the number of GPUs if tasks take one, and otherwise the number of nodes."""
        nodes = self.list_nodes().values()
        return int(sum(node["GPU"] for node in nodes)) if self._resource == "GPU" else len(nodes)

    def map(
        self,
        function: Callable,
        handle: Any,
        tasks: Iterable,
        threads: int,
        *,
        reserves_threads: bool = False,
    ) -> Iterator:
        """Yield `function(context, task)` for each of `tasks`, in order.

        Ray retries a task whose worker or node dies.

        handle: From `share`.
        threads: The number of PyTorch threads in each worker.
        reserves_threads: Whether a task without a GPU takes a CPU for each thread, instead of one.
        """
        cpu_count = 1
        if reserves_threads and self._resource == "CPU":
            cpu_count = int(min([threads, *(node["CPU"] for node in self.list_nodes().values())]))
        remote_function = self._ray.remote(num_cpus=cpu_count, **self._options)(_run_task)
        worker_count = self._ray.cluster_resources().get(self._resource, 1) // cpu_count
        pending: deque = deque()
        for task in tasks:
            pending.append(remote_function.remote(function, (handle,), task, threads))
            if len(pending) > 2 * worker_count:
                yield self._get_result(pending.popleft())
        yield from map(self._get_result, pending)

    def call_on_node(self, node_id: str, function: Callable, argument: Any) -> Any:
        """Return `function(argument)` from the node `node_id`, or from another if that one dies."""
        strategies = self._ray.util.scheduling_strategies
        strategy = strategies.NodeAffinitySchedulingStrategy(node_id, soft=True)
        options = self._options | {"scheduling_strategy": strategy}
        return self._get_result(self._ray.remote(**options)(function).remote(argument))

    def _get_result(self, reference: Any) -> Any:
        try:
            return self._ray.get(reference)
        except (CastError, OSError) as error:
            raise getattr(error, "cause", error) from None
        except self._ray.exceptions.RayError as error:
            raise CastError(
                f"A Ray task failed. The same command continues a run. {error}"
            ) from None


@contextmanager
def open_executor(address: str, code: Path | None) -> Iterator[RayExecutor | None]:
    """Yield an executor whose tasks use a GPU only if this process does.

    address: `local` starts a private Ray, a cluster's address connects to it, and "" yields None.
    code: As for `RayExecutor`.
    """
    if not address:
        yield None
        return
    with override_environment(_build_private_environment() if address == "local" else {}):
        try:
            import ray
        except ImportError:
            raise CastError("--ray needs Ray. Install `spacy-cast[ray]`.") from None
        try:
            with disable_api_server():
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, ray.exceptions.RayError) as error:
            raise CastError(
                f"Cannot reach Ray at {address!r}. Give `local` or a cluster's address. ({error})"
            ) from None
        try:
            yield RayExecutor(ray, code, use_gpu=get_torch_default_device().type == "cuda")
        finally:
            ray.shutdown()


def _run_task(function: Callable, handle: tuple[Any], task: Any, thread_count: int) -> Any:
    torch.set_num_threads(thread_count)
    return function(_load_context(*handle), task)


@lru_cache(maxsize=1)
def _load_context(handle: Any) -> Any:
    import ray

    if ray.get_gpu_ids():
        require_gpu(0)
    code, build_context = ray.get(handle)
    if code:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "code.py")
            path.write_bytes(code)
            import_file("python_code", path)
    with preserve_json_floats():
        return build_context()


def _build_private_environment() -> dict[str, str]:
    """Whoever can reach Ray can run code, so listen on loopback only, and require a token."""
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "RAY_USAGE_STATS_ENABLED": "0",
    }
