"""One HTTP request from a browser: checked, then answered with a file, the feed or a refusal."""

import re
import socket
from collections.abc import Mapping
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePath

import h11

from hearwhere.edge.outputs.hub import Client

_FEED = b"/feed"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_LONGEST_HEAD, _MOST_LINES = 16_384, 64  # other programs on localhost leave long cookies
_PADDING = re.compile(rb"[ \t]{32}")  # h11 takes quadratic time to refuse a long run
# Any port, because a tunnel may remap it. Any other name could be one that a web site controls.
_LOOPBACK = re.compile(rb"(localhost|127\.0\.0\.1|\[::1\])(:\d{1,5})?")
_MALFORMED = HTTPStatus.BAD_REQUEST, "That is not HTTP. Use a browser, with http://"
_HEADERS = (
    "Connection: close\r\n"
    "Allow: GET\r\n"
    "Cache-Control: no-store\r\n"
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "Cross-Origin-Opener-Policy: same-origin\r\n"
    "Referrer-Policy: no-referrer\r\n"
    "X-Content-Type-Options: nosniff\r\n"
)


class _Refusal(Exception):
    def __init__(self, status: HTTPStatus, remedy: str) -> None:
        self.reply = _reply(status, "text/plain", f"{remedy}\n".encode())


def page_replies() -> dict[bytes, bytes]:
    """The whole reply for each of the page's files, by path. Nothing else is read from disk."""
    replies = {
        f"/{file.name}".encode(): _reply(HTTPStatus.OK, kind, file.read_bytes())
        for file in (files(__package__) / "page").iterdir()
        if (kind := _TYPES.get(PurePath(file.name).suffix))
    }
    return replies | {b"/": replies[b"/index.html"]}


class Visitor(Client):
    """A connection carries one request."""

    def __init__(self, connection: socket.socket, replies: Mapping[bytes, bytes]) -> None:
        super().__init__(connection)
        self.watching = False
        self.layout: bytes | None = None  # the last one that it was sent
        self._replies, self._parser = replies, h11.Connection(h11.SERVER, _LONGEST_HEAD)
        self._head = b""

    def received(self, data: bytes) -> None:
        """See `Client`."""
        if self.watching:  # a browser has no more to say
            self.open = False
            return
        try:
            if request := self._parse(data):
                self._answer(request)
        except _Refusal as refusal:
            self.send_last(refusal.reply)

    def _parse(self, data: bytes) -> h11.Request | None:
        self._head += data
        if len(self._head) > _LONGEST_HEAD or self._head.count(b"\n") > _MOST_LINES:
            raise _Refusal(
                HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE,
                "The request is too long. Clear the browser's cookies for this address.",
            )
        if _PADDING.search(self._head[-len(data) - 32 :]):
            raise _Refusal(*_MALFORMED)
        self._parser.receive_data(data)
        try:
            event = self._parser.next_event()
        except h11.RemoteProtocolError as error:
            error.__traceback__ = None  # a flood of such cycles would bring on the collector
            raise _Refusal(*_MALFORMED) from None
        return event if isinstance(event, h11.Request) else None

    def _answer(self, request: h11.Request) -> None:
        headers, path = dict(request.headers), request.target.partition(b"?")[0]
        host = headers.get(b"host", b"").lower()
        if not _LOOPBACK.fullmatch(host):
            raise _Refusal(
                HTTPStatus.FORBIDDEN,
                "The view answers only to localhost. From another machine, use `ssh -L`.",
            )
        foreign = any(
            name == b"origin" and value.lower() != b"http://" + host
            for name, value in request.headers
        )
        # A link from another site may open the page, but only the page may open the feed.
        asker = headers.get(b"sec-fetch-site", b"none")
        if foreign or (path == _FEED and asker not in (b"none", b"same-origin")):
            raise _Refusal(HTTPStatus.FORBIDDEN, "Other pages may not read the view. Open it at /")
        if request.method != b"GET":
            raise _Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "The view takes nothing in. Use GET.")
        if path == _FEED:
            self.watching = True
            self.send(_reply(HTTPStatus.OK, "text/event-stream"))
        elif path in self._replies:
            self.send_last(self._replies[path])
        else:
            raise _Refusal(HTTPStatus.NOT_FOUND, "There is no such file. The view is at /")


def _reply(status: HTTPStatus, kind: str, body: bytes | None = None) -> bytes:
    """Without a `body`, the reply lasts as long as the connection."""
    length = "" if body is None else f"Content-Length: {len(body)}\r\n"
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {kind}; charset=utf-8\r\n"
    return f"{head}{length}{_HEADERS}\r\n".encode() + (body or b"")
