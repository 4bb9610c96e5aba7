"""Joins the workers of a Ray Train group into a torch process group.

Train's own set-up would open a port on every interface, even for one worker.
"""

import os
import socket
from datetime import timedelta
from ipaddress import ip_address

import psutil
import ray
import torch
from ray.train import get_context
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import get_device
from torch import distributed

from hdcnn_core.distributed import ProcessGroup

WAIT = timedelta(hours=12)
"""Long, since the other ranks wait while rank 0 builds a stage alone. Train notices a dead worker."""


def join() -> ProcessGroup:
    process_group = ProcessGroup(get_context().get_world_rank(), get_context().get_world_size())
    if torch.cuda.is_available():
        torch.cuda.set_device(get_device())
    if process_group.size == 1:
        return process_group
    host = ray.util.get_node_ip_address()
    for name, addresses in psutil.net_if_addrs().items():
        if any(address.address == host for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)  # the host's name often stands for loopback
            if ip_address(host).is_loopback:
                os.environ["NCCL_SOCKET_IFNAME"] = name
    family = socket.AF_INET6 if ip_address(host).version == 6 else socket.AF_INET
    listener = socket.create_server((host, 0), family=family) if process_group.is_main else None
    host, port = broadcast_from_rank_zero(listener and listener.getsockname()[:2])
    store = distributed.TCPStore(  # type: ignore[attr-defined]
        host,
        port,
        process_group.size,
        process_group.is_main,
        master_listen_fd=listener.detach() if listener else None,
    )
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
    distributed.init_process_group(
        backend, store=store, rank=process_group.rank, world_size=process_group.size, timeout=WAIT
    )
    return process_group
