"""Where shards are, and a way to the database that can be cut."""

import contextlib
import json
import select
import socket
import threading

from harness import raw, wait_until

SHARDS = 4


def placement(server):
    """The shards of each node, by port, as this node sees them. Empty while it refuses requests."""
    status, body = raw.request(server, "POST", "/_queuebridge/cluster", b"{}", {"Content-Type": "application/json"})
    nodes = json.loads(body)["nodes"] if status == 200 else []
    return {int(node["address"].rpartition(":")[2]): node["shards"] for node in nodes}


def await_balance(*servers):
    """Waits until these are the cluster's nodes, are healthy, and all see even shares."""

    def is_balanced(server):
        shares = placement(server)
        sizes = [len(shards) for shards in shares.values()]
        is_whole = set(shares) == {node.port for node in servers} and sum(sizes) == SHARDS
        return is_whole and max(sizes) - min(sizes) <= 1 and server.is_healthy()

    wait_until(lambda: all(map(is_balanced, servers)), "the shards to be spread evenly", timeout=60)


def owner_of(shard, *servers):
    shares = placement(servers[0])
    return next(server for server in servers if shard in shares[server.port])


class Relay:
    """Passes TCP connections on to a port. While it is cut they stay open, and nothing gets through."""

    def __init__(self, port):
        self._listener, self._target = socket.create_server(("127.0.0.1", 0)), port
        self.port = self._listener.getsockname()[1]
        self.is_called, self._is_whole = threading.Event(), threading.Event()
        self._is_whole.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._is_whole.clear()

    def mend(self):
        self._is_whole.set()

    def close(self):
        self.mend()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._pass_on, args=[self._listener.accept()[0]], daemon=True).start()

    def _pass_on(self, near):
        """What was sent during a cut arrives after it, as a commit that is in doubt may."""
        self.is_called.set()
        with near, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for source in select.select([near, far], [], [])[0]:
                    data = source.recv(1 << 16)
                    self._is_whole.wait()
                    if not data:
                        return
                    (far if source is near else near).sendall(data)
