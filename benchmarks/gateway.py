"""The delay that the gateway adds to a reply's first byte, with many streams open at once.

    python benchmarks/gateway.py [--streams 100] [--requests 20]

Each client sends 50 KB, as Claude Code does, and reads a reply that streams for about a second.
The same load is run directly and through the gateway, each in a process of its own.
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import json
import multiprocessing
import random
import socket
import statistics
import time

import aiohttp
from aiohttp import web

from fairtrial.gateway.meter import Meter
from fairtrial.gateway.prices import PriceList
from fairtrial.gateway.server import Gateway, ModelAccess
from fairtrial.records.arm import Provider
from fairtrial.records.envelope import Budget

MODEL = "claude-sonnet-4-6"
BODY = json.dumps(
    {"model": MODEL, "stream": True, "messages": [{"role": "user", "content": "word " * 100}] * 100}
)


def serve_model(listener: socket.socket) -> None:
    async def reply(request: web.Request) -> web.StreamResponse:
        await request.read()
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        opening = {
            "type": "message_start",
            "message": {"model": MODEL, "usage": {"input_tokens": 9}},
        }
        piece = {"type": "content_block_delta", "index": 0, "delta": {"text": "word "}}
        for event in (opening, *[piece] * 10, {"type": "message_stop"}):
            await response.write(f"data: {json.dumps(event)}\n\n".encode())
            await asyncio.sleep(random.uniform(0.05, 0.15))
        return response

    app = web.Application()
    app.router.add_post("/v1/messages", reply)
    web.run_app(app, sock=listener, print=None)


def serve_gateway(listener: socket.socket, upstream: str) -> None:
    provider = Provider(api="anthropic", base_url=upstream, api_key_env="none")
    access, gateway = (
        ModelAccess({"anthropic": ("anthropic", provider)}, needs_key=False),
        Gateway(),
    )
    with contextlib.ExitStack() as lines:
        while True:
            # As in a run, each client has a line and a meter of its own.
            line = lines.enter_context(
                gateway.connect(Meter(Budget(), PriceList({}), MODEL), access)
            )
            line.accept(listener.accept()[0])


async def first_bytes(url: str, streams: int, requests: int) -> list[float]:
    async def client() -> list[float]:
        await asyncio.sleep(random.random())
        delays = []
        async with aiohttp.ClientSession() as session:
            for _ in range(requests + 1):
                started = time.perf_counter()
                async with session.post(f"{url}/v1/messages", data=BODY) as response:
                    await response.content.readany()
                    delays.append(1000 * (time.perf_counter() - started))
                    assert b"message_stop" in await response.read()
        return delays[1:]

    return [
        delay
        for found in await asyncio.gather(*(client() for _ in range(streams)))
        for delay in found
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--requests", type=int, default=20)
    options = parser.parse_args()
    listeners = [socket.create_server(("127.0.0.1", 0), backlog=1024) for _ in range(2)]
    urls = [f"http://127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
    multiprocessing.Process(target=serve_model, args=(listeners[0],), daemon=True).start()
    multiprocessing.Process(target=serve_gateway, args=(listeners[1], urls[0]), daemon=True).start()
    medians = []
    for name, url in zip(("direct", "gateway"), urls, strict=True):
        delays = asyncio.run(first_bytes(url, options.streams, options.requests))
        medians.append(statistics.median(delays))
        print(
            f"{name:8} median {medians[-1]:.2f} ms, 95th percentile "
            f"{statistics.quantiles(delays, n=20)[-1]:.2f} ms"
        )
    print(
        f"added    median {medians[1] - medians[0]:.2f} ms ({medians[1] / medians[0]:.1f}× direct)"
    )


if __name__ == "__main__":
    main()
