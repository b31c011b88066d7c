"""For tests of sharing: a real collector, and a relay in front of it that records and can fail."""

import http.client
import json
import socketserver
import threading
from contextlib import closing, contextmanager
from itertools import takewhile

from tacitrec_server.data.inbox import contributions
from tacitrec_server.experiments import results
from tacitrec_server.web.collect.app import Collector
from tacitrec_shared.format.sharing import CONTRIBUTION


def post(port, path, body, method="POST", headers=()):
    """Gives the status, the headers and the body of the answer."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        connection.request(method, path, data, dict(headers))
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def answering(inbox, site):
    """A collector whose clock always stands at the end of the site's latest experiment."""
    return Collector(
        inbox, site=site.folder, clock=lambda: [0, *(r.experiment.end for r in results(site.folder))][-1]
    )


def secret(number):
    return f"{number:064x}"


def contribute(port, number, events, revision=1, keep=0):
    """An event may be just its item. Gives the status."""
    listed = [
        [event, "click", None, 1_700_000_000_000] if isinstance(event, str) else event for event in events
    ]
    body = {"secret": secret(number), "revision": revision, "keep": keep, "events": listed}
    return post(port, CONTRIBUTION, body)[0]


def held(inbox):
    """Each contributor's items, in order."""
    found = {}
    for contributor, events in contributions(inbox):
        found.setdefault(contributor, []).extend(event[0] for event in events)
    return found


class Relay(socketserver.ThreadingTCPServer):
    """`wire` has each request's every byte. `fault` is "request" or "answer" to lose it, or an answer."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relaying)
        self.port, self.wire, self.fault = port, [], None
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    @property
    def bodies(self):
        return [request.partition(b"\r\n\r\n")[2] for request in self.wire]

    def replay(self, request):
        return post(self.port, request.split()[1].decode(), request.partition(b"\r\n\r\n")[2])[0]


class _Relaying(socketserver.StreamRequestHandler):
    def handle(self):
        if not (lines := list(takewhile(bytes.strip, self.rfile))):
            return  # Node opens a spare connection after it aborts one
        (length,) = (int(line.split()[1]) for line in lines if line.lower().startswith(b"content-length"))
        self.server.wire.append(request := b"".join(lines) + b"\r\n" + self.rfile.read(length))
        fault = self.server.fault
        if isinstance(fault, bytes):
            self.wfile.write(fault)
        elif fault != "request":
            status = self.server.replay(request)
            if fault != "answer":
                self.wfile.write(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % status)


@contextmanager
def relay_to(collector):
    with Relay(collector.port) as relay:
        thread = threading.Thread(target=relay.serve_forever, args=[0.005])
        thread.start()
        try:
            yield relay
        finally:
            relay.shutdown()
            thread.join()
