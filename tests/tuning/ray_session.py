"""Starts two Ray nodes on loopback, and calls functions of test_ray.py on them: ray_session.py FOLDER NAME...

It is a program of its own so that it can have a network namespace of its own.
"""

import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

SET_INTERFACE_FLAGS, UP = 0x8914, 1


def main(folder, *names):
    # A new namespace has only loopback, and that is down.
    if [name for _, name in socket.if_nameindex()] == ["lo"]:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))

    import test_ray
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        for name in names:
            (Path(folder) / name).mkdir()
            print(name, flush=True)
            getattr(test_ray, name)(cluster.address, Path(folder) / name)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
