"""A keep-alive HTTP server on loopback that answers with JSON or server-sent events."""

import contextlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer


@contextlib.contextmanager
def serve(respond):
    """Yield the URL. `respond(method, path, headers, body)` gives a status, and a dict or a list of events."""
    connections = set()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        # Otherwise the body waits 40 ms for the headers to be acknowledged.
        disable_nagle_algorithm = True

        def handle(self):
            connections.add(self.connection)
            # Cancelled clients hang up in mid-request.
            with contextlib.suppress(ConnectionError):
                super().handle()
            connections.discard(self.connection)

        def do_POST(self):
            length = int(self.headers.get("Content-Length", 0))
            body = self.rfile.read(length)
            if len(body) < length:
                raise ConnectionAbortedError
            status, answer = respond(self.command, self.path.partition("?")[0], self.headers, body)
            streamed = isinstance(answer, list)
            payload = ("".join(map(_event, answer)) if streamed else json.dumps(answer)).encode()
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
            self.send_header("Content-Length", str(len(payload)))
            self.send_header("Retry-After-Ms", "1")  # so that the SDKs' own retries take no time
            self.end_headers()
            self.wfile.write(payload)

        do_GET = do_POST

        def log_message(self, *_):
            """The provider's `requests` and `refusals` are the log."""

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
            for connection in connections.copy():
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
