"""Proxies, certificates and keep-alive between the gateway and a provider."""

import base64
import os
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.gateway import open_gateway
from support.model import Say
from yarl import URL

from fairtrial.gateway import network

CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


@pytest.fixture(autouse=True)
def _no_settings_of_this_machine(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in CA_VARIABLES:
            monkeypatch.delenv(name)


@pytest.mark.parametrize(
    "host, no_proxy, is_direct",
    [
        ("llm.test", "", False),
        ("llm.test", "other.test, .test", True),
        ("llm.test", "*.test", True),
        ("llm.test", "a.test,*", True),
        ("llm.test:8443", "llm.test:8443", True),
        ("llm.test", "llm.test:8443", False),
        ("10.1.2.3", "a.test,10.0.0.0/8", True),
        ("11.1.2.3", "10.0.0.0/8,bad/99", False),
        ("[fd00::5]", "10.0.0.0/8,fd00::/8", True),
        ("127.0.0.2", "", True),
    ],
)
def test_which_hosts_go_through_the_proxy(monkeypatch, host, no_proxy, is_direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    expected = None if is_direct else URL("http://proxy.test:3128")
    assert network.proxy_for(URL(f"https://{host}/v1")) == expected


@pytest.fixture
def proxy():
    """A proxy that refuses every tunnel, and keeps the logins that it was sent."""

    class Refuser(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            login = self.headers["proxy-authorization"].removeprefix("Basic ")
            server.logins.append(base64.b64decode(login).decode())
            self.send_error(407)

    with HTTPServer(("127.0.0.1", 0), Refuser) as server:
        server.logins = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("scheme", ["http://", "", "socks5://"])
@pytest.mark.parametrize("password", ["hunter2", "12/hunter2#@", "hunter2%40"])
def test_a_proxys_password_is_sent_to_it_and_is_in_no_error(monkeypatch, proxy, scheme, password):
    monkeypatch.setenv("HTTPS_PROXY", f"{scheme}me:{password}@127.0.0.1:{proxy.server_port}")
    providers = {"openai": {"base_url": "https://llm.test/v1", "api_key_env": "none"}}
    with open_gateway(providers) as client:
        _, answer = client.ask("chat", "m")
    ending = client.meter.ending
    assert ending.halts == "misconfigured"
    assert "HTTPS_PROXY" in ending.detail
    assert "hunter2" not in f"{answer} {ending} {client.meter.events()}"
    assert proxy.logins == ([] if "socks" in scheme else [f"me:{password.replace('%40', '@')}"])


@pytest.fixture
def certificate(model, tmp_path):
    """Serve the scripted model over TLS, and return the file of the certificate that it signed."""
    path, key = tmp_path / "ca.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj"
    names = ["/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *names, "-keyout", key, "-out", path], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, key)
    accept = model._server.get_request

    def accept_with_tls():
        connection, address = accept()
        return context.wrap_socket(connection, server_side=True), address

    model._server.get_request = accept_with_tls
    model.url = model.url.replace("http:", "https:")
    return path


@pytest.mark.parametrize("variable", CA_VARIABLES)
def test_each_ca_variable_is_honoured(model, certificate, monkeypatch, variable):
    monkeypatch.setenv("AWS_CA_BUNDLE", "/no/such/file")
    monkeypatch.setenv(variable, str(certificate))
    with open_gateway(model.providers) as client:
        assert client.ask("chat", "m")[0] == 200


def test_an_unknown_certificate_is_no_outage(model, certificate):
    with open_gateway(model.providers) as client:
        assert client.ask("chat", "m")[0] == 502
    assert client.meter.ending.halts == "misconfigured"
    assert "SSL_CERT_FILE" in client.meter.ending.detail


def test_a_connection_to_a_provider_is_kept_alive(model, monkeypatch):
    opened, open_socket = [], network._open_socket

    def open_and_keep(address):
        opened.append(open_socket(address))
        return opened[-1]

    monkeypatch.setattr(network, "_open_socket", open_and_keep)
    model.script = lambda request: Say()
    with open_gateway(model.providers) as client:
        client.ask("chat", "m")
        assert opened[0].getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
