"""A loopback proxy in front of Postgres that fails on cue."""

import contextlib
import re
import select
import socket
import threading
from urllib.parse import urlsplit

from scripts.postgres import at_port

_WROTE = re.compile(rb"C\0\0\0.(INSERT 0|UPDATE|DELETE|COPY) [1-9]", re.DOTALL)
_IDLE = b"Z\0\0\0\5I"


class Proxy:
    """Set `cut` to "after" or "before" to close the next connection that commits a write, at that side of the commit.

    While `frozen`, it accepts and passes nothing on. With `then_refuse`, a cut is followed by closing all newcomers.
    """

    def __init__(self, url):
        self.cut, self.cuts, self.frozen, self.then_refuse = None, 0, False, False
        target = urlsplit(url)
        self._target = (target.hostname, target.port or 5432)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = at_port(url, self._listener.getsockname()[1]) + "?&"["?" in url] + "sslmode=disable"
        self._peers, self._clients, self._writing, self._open = {}, set(), set(), True
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._open = False
        self._thread.join()
        for each in (self._listener, *self._peers):
            each.close()

    def _serve(self):
        while self._open:
            for ready in select.select([self._listener, *self._peers], [], [], 0.02)[0]:
                if ready is self._listener:
                    self._accept()
                elif ready in self._peers and not self._relay(ready):
                    for each in (self._peers[ready], ready):
                        del self._peers[each]
                        each.close()

    def _accept(self):
        client = self._listener.accept()[0]
        if self.then_refuse and self.cuts:
            client.close()
            return
        server = socket.create_connection(self._target)
        self._peers |= {client: server, server: client}
        self._clients.add(client)
        for each in (client, server):
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _relay(self, source):
        """Returns whether the connection goes on."""
        with contextlib.suppress(OSError):
            data = source.recv(2**20)
            if self.cut and self._committing(source, data) == self.cut:
                self.cut, self.cuts = None, self.cuts + 1
                return False
            if not self.frozen:
                self._peers[source].sendall(data)
            return bool(data)
        return False

    def _committing(self, source, data):
        if source in self._clients:
            return "before" if self._peers[source] in self._writing and b"COMMIT" in data else None
        if _WROTE.search(data):
            self._writing.add(source)
        return "after" if source in self._writing and data.endswith(_IDLE) else None
