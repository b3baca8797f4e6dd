"""Serves the page, and trains and saves for it. An open page costs nothing here: its sliders work in the browser."""

import errno
import json
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from powertrip_lib.base.errors import InputError
from powertrip_lib.widgets.essay.answers import save, train
from powertrip_lib.widgets.essay.examples import Chosen, Example

PLACES = 40  # in the line for training
MOST_BYTES = 2_000
PORTS_TRIED = 50


class Line:
    """Runs train one at a time, in the order in which they came, so a class needs the memory of one run."""

    def __init__(self) -> None:
        self.waiting: list[object] = []
        self._moved, self.closed = threading.Condition(), False

    @contextmanager
    def turn(self, tell_ahead: Callable[[int], None]) -> Iterator[None]:
        """Waits for a turn, and says meanwhile how many are ahead. `tell_ahead` may raise to leave the line."""
        with self._moved:
            if len(self.waiting) >= PLACES:
                raise InputError(f"The server is full: {PLACES} runs are in line. Try again in a minute.")
            self.waiting.append(ticket := object())
        try:
            while ahead := self.waiting.index(ticket):
                tell_ahead(ahead)
                with self._moved:
                    self._moved.wait_for(lambda: self.waiting[0] is ticket, timeout=0.5)
            yield
        finally:
            with self._moved:
                self.waiting.remove(ticket)
                self._moved.notify_all()

    def close(self) -> None:
        """Waits for the round under way. Python cannot end cleanly while torch computes in a thread."""
        with self._moved:
            self.closed = True
            self._moved.wait_for(lambda: not self.waiting)


class EssayServer(ThreadingHTTPServer):
    """Listens on `port`, or on the next free one. Scenarios are saved in `folder`."""

    request_queue_size = 128

    def __init__(self, html: str, offered: dict[str, Example], folder: Path, host: str, port: int) -> None:
        self.html, self.offered, self.folder = html.encode(), offered, folder
        self.line = Line()
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        for tried in count(1):
            try:
                super().__init__((host, port + tried - 1), _Handler)
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE or tried == PORTS_TRIED or port + tried > 65535:
                    raise InputError(f"Cannot serve at {host}, port {port}: {error.strerror}.") from None
        bound = ip_address(self.socket.getsockname()[0])
        name = socket.gethostname() if bound.is_unspecified else f"[{host}]" if ":" in host else host
        self.url = f"http://{name}:{self.server_port}/"
        self.own_names = {"localhost", str(bound), host} if bound.is_loopback else None

    def server_bind(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)  # without the look-up of a name, which is slow in a room with no network
        self.server_address = self.socket.getsockname()
        self.server_port = self.server_address[1]


class _Handler(BaseHTTPRequestHandler):
    server: EssayServer
    timeout = 20

    def handle(self) -> None:
        with suppress(ConnectionError):  # the page was closed, or pressed Stop
            super().handle()

    def parse_request(self) -> bool:
        """Another site's page may call a server on this computer, even under a name of its own. That is refused."""
        if not super().parse_request():
            return False
        host, names = self.headers.get("Host", ""), self.server.own_names
        name = (host if host.endswith("]") else host.rsplit(":", 1)[0]).strip("[]")
        if (names and name not in names) or self.headers.get("Origin", f"://{host}").partition("://")[2] != host:
            self.send_error(HTTPStatus.FORBIDDEN, explain=f"Open {self.server.url}")
            return False
        return True

    def do_GET(self) -> None:
        if (path := urlsplit(self.path).path) == "/":
            self._begin(HTTPStatus.OK, "text/html")
            self.wfile.write(self.server.html)
        else:
            self._begin(HTTPStatus.OK if path == "/alive" else HTTPStatus.NOT_FOUND, "text/plain")

    def do_POST(self) -> None:
        """The answer is a line of JSON for each thing that happens."""
        if self.path not in ("/train", "/save"):
            return self._begin(HTTPStatus.NOT_FOUND, "text/plain")
        try:
            chosen = self._chosen()
            scenario = chosen.scenario(self.server.offered)
        except InputError as error:
            self._begin(HTTPStatus.BAD_REQUEST, "application/x-ndjson")
            return self._say(problem=str(error))
        self._begin(HTTPStatus.OK, "application/x-ndjson")
        if self.path == "/save":
            return save(self.server.folder, scenario, chosen.k, chosen.seed, self._say)
        try:
            with self.server.line.turn(lambda ahead: self._say(ahead=ahead)):
                self._say(ahead=0)
                train(scenario, chosen.k, chosen.seed, self._say)
        except Exception as error:  # the reader cannot see this terminal
            self._say(problem=str(error))

    def log_message(self, *_: Any) -> None:
        pass

    def _chosen(self) -> Chosen:
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 9 and int(length) <= MOST_BYTES):
            raise InputError(f"Send the settings as JSON of at most {MOST_BYTES:,} bytes.")
        try:
            values = dict(json.loads(self.rfile.read(int(length))))
            return Chosen(**values)
        except InputError:
            raise
        except (ValueError, TypeError, RecursionError):
            raise InputError("Send the settings as a JSON object.") from None

    def _begin(self, status: HTTPStatus, kind: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Frame-Options", "DENY")
        self.end_headers()

    def _say(self, **news: object) -> None:
        if self.server.line.closed:
            raise ConnectionAbortedError
        self.wfile.write(json.dumps(news).encode() + b"\n")
