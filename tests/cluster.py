"""A Ray cluster whose nodes have their own network, mount and PID namespaces, on Linux.

A node's only route is the link to the other node. Nothing is created outside the namespaces, and
the kernel ends all processes of a node when its first process exits.
"""

import json
import os
import select
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import torch

HEAD_IP, WORKER_IP, SUBNET = "192.0.2.1", "192.0.2.2", "192.0.2.0/30"
ADDRESS = f"{HEAD_IP}:6379"
PRIVATE_DIRECTORY = "/dev/shm"  # Each node mounts its own.
TIMEOUT = 600

_USER_NAMESPACE = "unshare", "--user", "--map-root-user"
_NODE_NAMESPACES = "unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"
_ENVIRONMENT = {
    "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin",
    "HOME": PRIVATE_DIRECTORY,
    "TMPDIR": PRIVATE_DIRECTORY,
    "SPACY_CAST_CACHE": f"{PRIVATE_DIRECTORY}/cache",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": str(torch.get_num_threads()),
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ray finds a node's address by connecting a socket to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "test",
    "RAY_worker_niceness": "0",
    # A killed node refuses a health check at once. A live one can take long to answer it.
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "120000",
    "RAY_worker_register_timeout_seconds": str(TIMEOUT),
    "RAY_agent_register_timeout_ms": str(1000 * TIMEOUT),
    "RAY_memory_monitor_refresh_ms": "0",
}
_INIT_SCRIPT = f"""
set -e
mount -t tmpfs tmpfs {PRIVATE_DIRECTORY}
cd {PRIVATE_DIRECTORY}
echo "127.0.0.1 localhost $(uname -n)" > hosts
mount --bind hosts /etc/hosts
if [ -e /etc/resolv.conf ]; then mount --bind /dev/null /etc/resolv.conf; fi
for directory; do mount -t tmpfs tmpfs "$directory"; done
ip link set lo up
echo ready
exec cat
"""
# `ray start` has no option to omit the API server, which queries the cloud metadata addresses.
_RAY_SCRIPT = f"""
import sys
from ray._private.node import Node
from ray._private.parameter import RayParams
from spacy_cast.private_api.ray_api import disable_api_server

is_head = sys.argv[1] == "{HEAD_IP}"
parameters = RayParams(
    node_ip_address=sys.argv[1],
    num_cpus=1,
    num_gpus=0,
    resources={{"TPU": 0}},  # Ray describes a TPU by a metadata request.
    object_store_memory=10**8,
    include_log_monitor=False,
    no_monitor=True,
    **({{"gcs_server_port": 6379}} if is_head else {{"gcs_address": "{ADDRESS}"}}),
)
with disable_api_server():
    Node(parameters, head=is_head, shutdown_at_exit=False, spawn_reaper=False)
"""


class Node:
    """One machine.

    prefix: The command that creates or enters the user namespace.
    hidden_directories: Empty on this node.
    """

    def __init__(self, stack, prefix, hidden_directories=()):
        self._stack = stack
        command = *prefix, *_NODE_NAMESPACES, "sh", "-c", _INIT_SCRIPT, "sh", *hidden_directories
        self._process = self._start_process(command, stdin=subprocess.PIPE)
        assert select.select([self._process.stdout], [], [], TIMEOUT)[0]
        if (line := self._process.stdout.readline()) != "ready\n":
            pytest.skip(f"This machine refuses to create namespaces: {line}")
        self.pid = self._process.pid
        self.user_prefix = "nsenter", f"--target={self.pid}", "--user", "--preserve-credentials"
        self.home = Path(f"/proc/{self.pid}/root{PRIVATE_DIRECTORY}")
        # The link would be deleted with the last process, and the other node's route with it.
        stack.callback(os.close, os.open(f"/proc/{self.pid}/ns/net", os.O_RDONLY))

    def start_command(self, *command):
        pid_namespace = f"--pid=/proc/{self.pid}/ns/pid_for_children"
        options = "--net", "--uts", "--mount", pid_namespace
        return self._start_process((*self.user_prefix, *options, *command), subprocess.DEVNULL)

    def run_command(self, *command):
        return wait_for_output(self.start_command(*command))

    def kill(self):
        self._process.kill()

    def list_routes(self):
        return [route["dst"] for route in json.loads(self.run_command("ip", "-json", "route"))]

    def count_unroutable_requests(self):
        """Return the kernel's count of attempts to reach an IPv4 address outside the cluster."""
        names, values = map(str.split, self.run_command("cat", "/proc/net/snmp").splitlines()[:2])
        return int(values[names.index("OutNoRoutes")])

    def _start_process(self, command, stdin):
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=_ENVIRONMENT,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


def wait_for_output(process):
    output = process.communicate(timeout=TIMEOUT)[0]
    assert process.returncode == 0, output
    return output


@contextmanager
def open_cluster(hidden_directory):
    """Yield the head node, and a worker node that cannot read `hidden_directory`."""
    for program in ("unshare", "nsenter", "ip"):
        if not shutil.which(program, path=_ENVIRONMENT["PATH"]):
            pytest.skip(f"Creating namespaces needs Linux and the program `{program}`")
    with ExitStack() as stack:
        head = Node(stack, _USER_NAMESPACE)
        worker = Node(stack, head.user_prefix, [hidden_directory])
        link = f"ip link add name eth0 type veth peer name eth0 netns {worker.pid}"
        subprocess.run([*head.user_prefix, "--net", *link.split()], env=_ENVIRONMENT, check=True)
        addresses = {head: HEAD_IP, worker: WORKER_IP}
        for node, address in addresses.items():
            node.run_command(
                "sh", "-c", f"ip address add {address}/30 dev eth0 && ip link set eth0 up"
            )
            assert node.list_routes() == [SUBNET]
        for node, address in addresses.items():
            # Ray's processes outlive the script, and would keep a pipe open.
            script = '"$@" > ray.log 2>&1 || { cat ray.log; exit 1; }'
            node.run_command(
                "sh", "-c", f"cd && {script}", "sh", sys.executable, "-c", _RAY_SCRIPT, address
            )
        yield head, worker
