"""A gateway connection that tests can speak to directly."""

import contextlib
import json
import socket
import threading
import urllib.error
import urllib.request

from fairtrial.gateway.meter import Meter
from fairtrial.gateway.prices import PriceList
from fairtrial.gateway.server import Gateway, ModelAccess
from fairtrial.records.arm import Provider
from fairtrial.records.envelope import Budget

HELLO = [{"role": "user", "content": "hello"}]


class Client:
    def __init__(self, port, key, meter):
        self.port, self.key, self.meter = port, key, meter

    def open(self, path, body, headers=None):
        url, given = (
            f"http://127.0.0.1:{self.port}{path}",
            {"x-api-key": self.key, **(headers or {})},
        )
        request = urllib.request.Request(url, json.dumps(body).encode(), given)
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            return error

    def post(self, path, body, headers=None):
        with self.open(path, body, headers) as response:
            return response.status, response.read().decode()

    def ask(self, api, model, stream=False, **more):
        if api == "gemini":
            action = "streamGenerateContent?alt=sse" if stream else "generateContent"
            body = {"contents": [{"role": "user", "parts": [{"text": "hello"}]}], **more}
            return self.post(f"/v1beta/models/{model}:{action}", body)
        path = {
            "messages": "/v1/messages",
            "chat": "/v1/chat/completions",
            "responses": "/v1/responses",
        }[api]
        return self.post(
            path,
            {
                "model": model,
                "stream": stream,
                "input" if api == "responses" else "messages": HELLO,
                **more,
            },
        )


@contextlib.contextmanager
def open_gateway(providers, budget=None, prices=None, model=None, save=None, **access):
    routes = {api: (api, Provider(api=api, **settings)) for api, settings in providers.items()}
    meter = Meter(Budget(**(budget or {})), PriceList(prices or {}), model)
    with (
        contextlib.closing(Gateway()) as gateway,
        gateway.connect(meter, ModelAccess(routes, **access), save) as connection,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):

        def serve():
            with contextlib.suppress(OSError):
                while True:
                    connection.accept(listener.accept()[0])

        threading.Thread(target=serve, daemon=True).start()
        yield Client(listener.getsockname()[1], connection.key, meter)
        listener.shutdown(socket.SHUT_RDWR)
