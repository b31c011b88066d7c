"""The transport, against small servers of our own on loopback."""

import base64
import gzip
import ipaddress
import socketserver
import ssl
import threading
import time
import tracemalloc
import urllib.request
import zlib
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import tacitrec
from sites import catalog_of, make_site
from tacitrec import BundleError, TransferError

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path, "one")


@contextmanager
def running(handler, tls=None):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
            thread.join()


def scripted(answer):
    """A server that sends the chunks of `answer(request)`, where the request is its raw bytes."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            request = b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n"))
            with suppress(OSError):
                for chunk in answer(request):
                    self.wfile.write(chunk)

    return running(Handler)


def from_folder(folder, request, missing=b"404"):
    path = folder / request.split()[1].decode().lstrip("/")
    return [OK + b"\r\n" + path.read_bytes() if path.is_file() else b"HTTP/1.1 %s No\r\n\r\n" % missing]


class Static(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


def test_any_static_server_can_host_it_under_any_path(site, tmp_path):
    with running(partial(Static, directory=tmp_path)) as url:
        assert site.device(tmp_path / "data").update(f"{url}/site").card["label"] == "one"


def test_redirects_are_followed_and_403_means_missing(site, tmp_path):
    def answer(request):
        if b"/old/" in request:
            return [b"HTTP/1.1 302 Found\r\nLocation: %s\r\n\r\n" % request.split()[1].removeprefix(b"/old")]
        return from_folder(site.folder, request, b"403")

    with scripted(answer) as url:
        assert site.device(tmp_path / "data").update(f"{url}/old").card["label"] == "one"


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_the_systems_proxy_is_used_with_its_login_but_not_for_loopback(site, tmp_path, monkeypatch, scheme):
    def answer(request):
        asked.append(request)
        return from_folder(site.folder, request.replace(b"http://site.invalid", b""))

    asked = []
    with scripted(answer) as proxy, site.serve() as server:
        monkeypatch.setenv("http_proxy", proxy.replace("http://", f"{scheme}me:p%40ss@"))
        monkeypatch.setenv("no_proxy", "")
        site.device(tmp_path / "direct").update(server.url)
        assert not asked
        assert site.device(tmp_path / "data").update("http://site.invalid").card["label"] == "one"
    assert [b"Basic " + base64.b64encode(b"me:p@ss") in request for request in asked] == [True] * 8


@pytest.mark.parametrize(("name", "pack"), [(b"gzip", gzip.compress), (b"deflate", zlib.compress)])
def test_a_host_that_always_compresses_is_decoded_under_the_cap(site, tmp_path, name, pack):
    def answer(request):
        head, _, body = from_folder(site.folder, request)[0].partition(b"\r\n\r\n")
        return [head + b"\r\nContent-Encoding: %s\r\n\r\n" % name, bomb or pack(body)]

    bomb, sizes = None, []
    updater = site.device(tmp_path / "data", on_request=lambda _, size: sizes.append(size))
    with scripted(answer) as url:
        assert updater.update(url).card["label"] == "one"
        bomb = pack(bytes(20_000_000))
        tracemalloc.start()
        with pytest.raises(BundleError, match="longer than"):
            updater.update(url)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert max(sizes) < 100_000 and peak < 2_000_000


@pytest.fixture
def tls(tmp_path):
    """A server's context for 127.0.0.1 and site.invalid, whose certificate is in tls.pem."""
    key, now = Ed25519PrivateKey.generate(), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(
            x509.SubjectAlternativeName(
                [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("site.invalid")]
            ),
            False,
        )
        .sign(key, None)
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "tls.pem").write_bytes(certificate.public_bytes(pem) + private)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "tls.pem")
    return tls


def test_https_goes_through_the_proxys_tunnel_and_checks_the_sites_name(site, tmp_path, monkeypatch, tls):
    class Proxy(socketserver.BaseRequestHandler):
        """It plays the site itself, at the far end of the tunnel."""

        def handle(self):
            asked.append(self.request.recv(9999))
            self.request.sendall(OK + b"\r\n")
            with suppress(OSError), tls.wrap_socket(self.request, server_side=True) as inner:
                asked.append(inner.recv(9999))
                inner.sendall(from_folder(site.folder, asked[-1])[0])

    asked = []
    with running(Proxy) as proxy:
        monkeypatch.setenv("https_proxy", proxy.replace("//", "//me:secret@"))
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "tls.pem"))
        assert site.device(tmp_path / "data").update("https://site.invalid").card["label"] == "one"
        assert [b"Basic" in request for request in asked] == [True, False] * 8
        assert b"Host: site.invalid\r\n" in asked[1]
        with pytest.raises(TransferError, match="CERTIFICATE_VERIFY_FAILED"):
            site.device(tmp_path / "data").update("https://other.invalid")


def test_https_checks_the_certificate(site, tmp_path, monkeypatch, tls):
    with running(partial(Static, directory=site.folder), tls) as url:
        with pytest.raises(TransferError, match="CERTIFICATE_VERIFY_FAILED"):
            site.device(tmp_path / "data").update(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "tls.pem"))
        assert site.device(tmp_path / "data").update(url).card["label"] == "one"


def forever(head, chunk, pause=0.0):
    def answer(request):
        yield head
        while True:
            time.sleep(pause)
            yield chunk

    return answer


@pytest.mark.parametrize(
    "answer, timeout, error, match",
    [
        (lambda _: time.sleep(0.4) or [], 0.1, TransferError, "timed out"),
        (forever(OK + b"X: ", b"x", 0.02), 0.2, TransferError, "timed out"),
        (forever(OK + b"\r\n", b"x", 0.02), 0.2, TransferError, "timed out"),
        (forever(OK + b"\r\n", b"x" * 9999), 30, BundleError, "longer than"),
        (forever(b"HTTP/1.1 302 Found\r\nLocation: /x\r\n\r\n", b"x" * 9999), 30, TransferError, "302"),
        (forever(CHUNKED + b"0\r\n", b"X: x\r\n" * 999), 0.2, TransferError, "timed out|trailers"),
        (forever(b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 99), 0.2, TransferError, "timed out|interim"),
        (
            lambda _: [b"HTTP/1.1 302 Found\r\nLocation: file:///absent\r\n\r\n"],
            30,
            TransferError,
            "not an http",
        ),
        (lambda _: [b"HTTP/1.1 302 Found\r\nLocation: /x\r\n\r\n"], 30, TransferError, "answered 302"),
        (lambda _: [OK + b"Content-Length: 99\r\n\r\nshort"], 30, TransferError, "94 more expected"),
        (lambda _: [b"HTTP/1.1 503 Busy\r\n\r\n"], 30, TransferError, "answered 503"),
        (lambda _: [b"\x1b[2Jnot http\r\n"], 30, TransferError, "does not speak HTTP"),
        (lambda _: [OK + b"\r\n<html>Sign in to the wifi</html>"], 30, BundleError, "not tacitrec's"),
    ],
)
def test_a_server_that_misbehaves_gets_one_clear_error(site, tmp_path, answer, timeout, error, match):
    heard = []
    updater = site.device(
        tmp_path / "data", timeout=timeout, on_request=lambda *request: heard.append(request)
    )
    with scripted(answer) as url, pytest.raises(error, match=match):
        updater.update(url)
    assert [address for address, _ in heard] == [f"{url}/metadata/2.root.json"]


def test_the_apps_own_fetch_may_be_plain_urllib(site, tmp_path):
    def fetch(url):
        asked.append(url)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            return response.read()

    asked = []
    with site.serve() as server:
        assert site.device(tmp_path / "data", fetch=fetch).update(server.url).card["label"] == "one"
    assert len(asked) == 8


def test_whatever_the_apps_fetch_raises_is_a_transfer_error(site, tmp_path):
    def fetch(url):
        yield b"{"
        raise KeyError("flight mode")

    with pytest.raises(TransferError, match="flight mode"):
        site.device(tmp_path / "data", fetch=fetch).update("app://site")
    with pytest.raises(TransferError, match=r"timestamp\.json: there is no such file"):
        site.device(tmp_path / "data", fetch=lambda url: None).update("app://site")


def test_devices_with_different_histories_send_byte_identical_requests(site, tmp_path):
    sent = {"jazz": [], "vegan": []}

    def answer(request):
        sent[taste].append(request)
        return from_folder(site.folder, request)

    with scripted(answer) as url:
        for step in (
            lambda: None,
            lambda: site.catalog(catalog_of({"new": "jazz"})),
            lambda: site.publish("two"),
        ):
            step()
            for taste in sent:
                with tacitrec.Recommender(tmp_path / taste, trusted_root=site.root) as recommender:
                    recommender.record(f"{taste}-1", "like")
                    recommender.update(url)
                    page = recommender.recommend(3)
                    recommender.record(page[0].item_id, "click", page=page)
    assert sent["jazz"] == sent["vegan"] and len(sent["jazz"]) == 21
    headers = {line for request in sent["jazz"] for line in request.decode().splitlines()[1:]}
    host = url.removeprefix("http://")
    assert headers == {
        "Accept-Encoding: identity",
        f"Host: {host}",
        "User-Agent: tacitrec",
        "Connection: close",
    }
