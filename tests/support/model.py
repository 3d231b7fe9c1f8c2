"""A scripted model server on loopback, which speaks each of the four APIs.

Before it follows its script, it refuses what the real provider would: see support/refusals.py.
"""

import contextlib
import json
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.refusals import refusal

USAGE = {"input": 1000, "cache_read": 300, "cache_write": 0, "output": 70}
REASONING = 20
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


@dataclass
class Say:
    """A reply: text, a shell command, or a `tool` as its name and arguments.

    `cut_after` and `stall_after` count stream events.
    """

    text: str = "Done."
    shell: str | None = None
    usage: dict = field(default_factory=lambda: dict(USAGE))
    model: str | None = None
    cut_after: int | None = None
    stall_after: int | None = None
    delay: float = 0
    at_token_limit: bool = False
    tool: tuple | None = None

    def call(self, request):
        """The name and arguments of the tool that it calls, if any."""
        return self.tool or (self.shell and _shell_call(request, self.shell))


@dataclass
class Refuse:
    status: int
    message: str = "slow down"
    headers: dict = field(default_factory=dict)
    kind: str = "error"


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    raw: bytes

    @property
    def api(self):
        endings = {"messages": "messages", "completions": "chat", "responses": "responses"}
        endings |= {"rawPredict": "messages", "streamRawPredict": "messages", "invoke": "messages"}
        return endings.get(re.split("[/:]", self.path.partition("?")[0])[-1], "gemini")

    @property
    def results(self):
        """How many tool results the conversation holds."""
        marks = r'"type": "(tool_result|\w+_call_output)"|"role": "tool"|"function_?[Rr]esponse"'
        return len(re.findall(marks, json.dumps(self.body)))

    @property
    def model(self):
        in_path = re.search(r"models?/([^:/]+)", self.path)
        return str(self.body.get("model") or (in_path[1] if in_path else ""))


def runs(command):
    """A model that runs one shell command and then stops."""
    return lambda request: Say() if request.results else Say("I will fix it.", shell=command)


class ScriptedModel:
    key = "real-key-5f0c2a9e77d14b3c"

    def __init__(self):
        self.script = lambda request: Say()
        self.requests, self.billed = [], Counter()
        self.refused = []  # The messages of the refusals that were not scripted.
        self.released = threading.Event()
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def providers(self):
        one = {"base_url": self.url, "api_key_env": "TEST_KEY"}
        return {name: dict(one) for name in ("anthropic", "openai", "google")}

    def close(self):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        pass


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        self._send(200, b"hello")

    def do_POST(self):
        model = self.server.model
        raw = self.rfile.read(int(self.headers["content-length"]))
        body = json.loads(raw) if raw.startswith(b"{") else {}
        request = Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body, raw)
        if "count_tokens" in self.path or "countTokens" in self.path:
            return self._send(200, b'{"input_tokens": 5, "totalTokens": 5}')
        if refused := refusal(request):
            status, error = refused
            model.requests.append(request)
            model.refused.append(error["error"]["message"])
            return self._send(status, json.dumps(error).encode())
        with model._lock:
            model.requests.append(request)
            reply, number = model.script(request), len(model.requests)
            if isinstance(reply, Say):
                model.billed.update(reply.usage, requests=1)
        if callable(reply):
            return reply(self)
        if isinstance(reply, Refuse):
            error = {"type": "error", "error": {"message": reply.message, "type": reply.kind}}
            return self._send(reply.status, json.dumps(error).encode(), reply.headers)
        time.sleep(reply.delay)
        whole, events = SHAPES[request.api](request, reply, number)
        if not (request.body.get("stream") or "streamGenerate" in self.path):
            return self._send(200, json.dumps(whole).encode())
        return self._stream(events, reply)

    def _send(self, status, data, headers=None):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, events, reply):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        with contextlib.suppress(OSError):
            for index, event in enumerate(events):
                if index == reply.cut_after:
                    self.close_connection = True
                    return
                if index == reply.stall_after:
                    self.server.model.released.wait(120)
                name = f"event: {event['type']}\n" if "type" in event else ""
                data = (
                    f"{name}data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode()
                )
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            self.wfile.write(b"0\r\n\r\n")


def _shell_call(request, command):
    """The name and arguments of whichever shell tool the agent offers."""
    offered = json.dumps(request.body)
    for name, key in (("run_shell_command", "command"), ("Bash", "command"), ("bash", "command")):
        if f'"name": "{name}"' in offered:
            described = '"description": {' in offered.partition(f'"name": "{name}"')[2]
            return name, {key: command} | ({"description": "fix"} if described else {})
    return (
        ("exec_command", {"cmd": command})
        if "exec_command" in offered
        else ("bash", {"command": command})
    )


def _messages(request, reply, number):
    used = reply.usage
    usage = {
        "input_tokens": used["input"],
        "cache_read_input_tokens": used["cache_read"],
        "cache_creation_input_tokens": used["cache_write"],
        "output_tokens": used["output"],
    }
    content = [{"type": "text", "text": reply.text}]
    if reply.call(request):
        name, arguments = reply.call(request)
        content.append(
            {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": arguments}
        )
    stop = "tool_use" if reply.call(request) else "end_turn"
    if reply.at_token_limit:
        stop = "max_tokens"
    message = {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": reply.model or request.model,
    }
    opening = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for index, part in enumerate(content):
        if part["type"] == "text":
            empty, delta = part | {"text": ""}, {"type": "text_delta", "text": part["text"]}
        else:
            empty, delta = (
                part | {"input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(part["input"])},
            )
        events += [
            {"type": "content_block_start", "index": index, "content_block": empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    closing = {"delta": {"stop_reason": stop}, "usage": {"output_tokens": used["output"]}}
    events += [{"type": "message_delta", **closing}, {"type": "message_stop"}]
    return message | {
        "content": content,
        "stop_reason": stop,
        "stop_sequence": None,
        "usage": usage,
    }, events


def _openai_usage(used, sent, received):
    total = used["input"] + used["cache_read"] + used["cache_write"]
    return {
        sent: total,
        f"{sent}_details": {
            "cached_tokens": used["cache_read"],
            "cache_write_tokens": used["cache_write"],
        },
        received: used["output"],
        f"{received}_details": {"reasoning_tokens": min(REASONING, used["output"])},
        "total_tokens": total + used["output"],
    }


def _chat(request, reply, number):
    usage = _openai_usage(reply.usage, "prompt_tokens", "completion_tokens")
    message = {"role": "assistant", "content": reply.text}
    if reply.call(request):
        name, arguments = reply.call(request)
        function = {"name": name, "arguments": json.dumps(arguments)}
        message["tool_calls"] = [
            {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        ]
    finish = {"index": 0, "finish_reason": "tool_calls" if reply.call(request) else "stop"}
    if reply.at_token_limit:
        finish["finish_reason"] = "length"
    head = {"id": f"chat_{number}", "created": 1, "model": reply.model or request.model}
    chunk = head | {"object": "chat.completion.chunk"}
    events = [
        chunk | {"choices": [{"index": 0, "delta": message}]},
        chunk | {"choices": [finish | {"delta": {}}]},
    ]
    if request.body.get("stream_options", {}).get("include_usage"):
        events.append(chunk | {"choices": [], "usage": usage})
    whole = head | {
        "object": "chat.completion",
        "choices": [finish | {"message": message}],
        "usage": usage,
    }
    return whole, [*events, "[DONE]"]


def _responses(request, reply, number):
    item = {"id": f"item_{number}", "status": "completed"}
    offered = json.dumps(request.body)
    if reply.call(request) and '"additional_tools"' in offered and "exec_command" in offered:
        name, arguments = reply.tool or ("exec_command", {"cmd": reply.shell})
        code = f"const r = await tools.{name}({json.dumps(arguments)}); text(r.output ?? r);"
        item |= {
            "type": "custom_tool_call",
            "call_id": f"call_{number}",
            "name": "exec",
            "namespace": "functions",
            "input": code,
        }
        delta = {"type": "response.custom_tool_call_input.delta", "delta": code}
    elif reply.call(request):
        name, arguments = reply.call(request)
        item |= {
            "type": "function_call",
            "call_id": f"call_{number}",
            "name": name,
            "arguments": json.dumps(arguments),
        }
        delta = {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
    else:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        item |= {"type": "message", "role": "assistant", "content": content}
        delta = {"type": "response.output_text.delta", "content_index": 0, "delta": reply.text}
    head = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": reply.model or request.model,
    }
    usage = _openai_usage(reply.usage, "input_tokens", "output_tokens")
    whole = head | {"status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        delta | {"item_id": item["id"], "output_index": 0},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def _gemini(request, reply, number):
    used, parts = reply.usage, [{"text": reply.text}]
    if reply.call(request):
        name, arguments = reply.call(request)
        call = {"name": name, "args": arguments}
        parts.append({"functionCall": call, "thoughtSignature": "c2lnbmVk"})
    finish = "MAX_TOKENS" if reply.at_token_limit else "STOP"
    thoughts = min(REASONING, used["output"])
    whole = {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}],
        "modelVersion": reply.model or request.model,
        "usageMetadata": {
            "promptTokenCount": used["input"] + used["cache_read"],
            "cachedContentTokenCount": used["cache_read"],
            "candidatesTokenCount": used["output"] - thoughts,
            "thoughtsTokenCount": thoughts,
        },
    }
    return whole, [whole]


SHAPES = {"messages": _messages, "chat": _chat, "responses": _responses, "gemini": _gemini}
