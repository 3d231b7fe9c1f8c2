"""What the real providers refuse, so that the scripted server can refuse it too.

The sources are Anthropic's "Thinking configuration" and "Errors" pages, the errors that users of
OpenAI's and Google's APIs have published, and the end dates, output limits and efforts in the
table of LiteLLM 1.114.2. None of this comes from fairtrial's own knowledge of models, which it is
there to check. A name of no known maker, such as a local model's, is refused nothing.
"""

import re

RETIRED = re.compile(
    r"claude-(3-.*|(opus|sonnet)-4(-[01])?|sonnet-4-5)"
    r"|gpt-4(-turbo|\.1-nano)?|gpt-5(-mini|-nano|-pro)?|gpt-5(\.[12])?-codex.*|o[134](-mini|-pro)?"
    r"|gemini-(1\.5-.*|2\.0-.*|2\.5-pro|2\.5-flash|3-pro-preview|4-argon)"
)


def refusal(request):
    """Return the status and body with which a request's provider would refuse it, or None."""
    name = re.sub(r"[-@](\d{8}|\d{4}-\d\d-\d\d)$", "", request.model)
    maker, rules = _MAKERS[request.api]
    if not re.match(maker, name):
        return None
    if RETIRED.fullmatch(name):
        return 404, _error(request, 404, f"The model `{request.model}` does not exist.")
    numbers = re.search(r"(\d+)(?:[.-](\d)\b)?", name)
    version = (int(numbers[1]), int(numbers[2] or 0)) if numbers else (99, 0)
    message = next(rules(name, version, request), None)
    return (400, _error(request, 400, message)) if message else None


def _error(request, status, message):
    missing = status == 404
    if request.api == "gemini":
        word = "NOT_FOUND" if missing else "INVALID_ARGUMENT"
        return {"error": {"code": status, "message": message, "status": word}}
    error = {"type": "invalid_request_error", "message": message}
    if request.api != "messages":
        return {"error": error | {"code": "model_not_found" if missing else None}}
    if missing:
        error = {"type": "not_found_error", "message": f"model: {request.model}"}
    return {"type": "error", "error": error}


def _claude(name, version, request):
    body = request.body
    limit = 128_000 if version >= (4, 6) else 64_000
    if body.get("max_tokens", 0) > limit:
        yield (
            f"max_tokens: {body['max_tokens']} > {limit}, which is the maximum allowed number of "
            f"output tokens for {name}"
        )
    thinking = body.get("thinking", {}).get("type")
    is_sampled = body.get("temperature", 1) != 1 or "top_k" in body or body.get("top_p", 1) < 0.99
    if is_sampled and version >= (4, 7):
        yield "`temperature`, `top_p` and `top_k` are deprecated for this model."
    if body.get("temperature", 1) != 1 and thinking in ("enabled", "adaptive"):
        yield "`temperature` may only be set to 1 when thinking is enabled."
    effort = body.get("output_config", {}).get("effort")
    always_thinks = re.search("fable|mythos", name) or (version >= (5, 5) and "haiku" not in name)
    unsupported = {
        "enabled": version >= (4, 7),
        "adaptive": version < (4, 6),
        "disabled": always_thinks or (version >= (5, 0) and effort in ("xhigh", "max")),
    }
    if unsupported.get(thinking):
        yield f'"thinking.type.{thinking}" is not supported for this model.'
    efforts = ["low", "medium", "high"] if version >= (4, 6) or "opus" in name else []
    efforts += ["max"] * (version >= (4, 6)) + ["xhigh"] * (version >= (4, 7))
    if effort and effort not in efforts:
        yield f"This model does not support effort level '{effort}'."


def _gpt(name, version, request):
    body = request.body
    reasons = version >= (5, 0)
    limit = 128_000 if reasons else 16_384 if "4o" in name else 32_768
    for key in ("max_tokens", "max_completion_tokens", "max_output_tokens"):
        if (body.get(key) or 0) > limit:
            yield f"{key} is too large: {body[key]}. This model supports at most {limit}."
    if reasons and "max_tokens" in body:
        yield "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    if request.api == "responses" and "reasoning_effort" in body:
        yield "Unsupported parameter: 'reasoning_effort'. It has moved to 'reasoning.effort'."
    effort = body.get("reasoning_effort") or (body.get("reasoning") or {}).get("effort")
    always_reasons = "astra" in name or ("sol" in name and version >= (6, 1))
    efforts = ["low", "medium", "high"] + ["none"] * (not always_reasons)
    efforts += ["xhigh"] * (version >= (5, 2)) + ["max"] * (version >= (6, 0))
    if effort and not (reasons and effort in efforts):
        yield f"Unsupported value: '{effort}' is not supported with the '{name}' model."
    is_reasoning = effort != "none" if effort else version >= (5, 5)
    if is_reasoning and (body.get("temperature") not in (None, 1) or body.get("top_p")):
        yield "Unsupported parameter: 'temperature' and 'top_p' are not supported with this model."
    if request.api != "chat":
        return
    if re.search("-(codex|pro)", name):
        yield "This model is only supported in v1/responses and not in v1/chat/completions."
    if is_reasoning and body.get("tools") and version >= (5, 4):
        yield (
            f"Function tools with reasoning_effort are not supported for {name} in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set "
            "reasoning_effort to 'none'."
        )


def _gemini(name, version, request):
    # Google takes every key in camel case and in snake case.
    config = _folded(_folded(request.body).get("generationconfig", {}))
    thinking = _folded(config.get("thinkingconfig", {}))
    if version < (4, 0) and config.get("maxoutputtokens", 0) > 65_536:
        yield "maxOutputTokens must be from 1 (inclusive) to 65537 (exclusive)."
    if level := thinking.get("thinkinglevel", "").lower():
        has_minimal = "flash" in name and version < (3, 7)
        levels = ["low", "medium", "high"] + ["minimal"] * has_minimal
        if version < (3, 0) or level not in levels:
            yield f"Thinking level {level.upper()} is not supported for this model."
        if "thinkingbudget" in thinking:
            yield "You can only set only one of thinking budget and thinking level."
    for content in request.body.get("contents", []) if version >= (3, 0) else []:
        calls = [part for part in map(_folded, content.get("parts", [])) if "functioncall" in part]
        if calls and not calls[0].get("thoughtsignature"):
            yield "Function call is missing a thought_signature in functionCall parts."


def _folded(mapping):
    return {key.replace("_", "").lower(): value for key, value in mapping.items()}


_MAKERS = {
    "messages": ("claude-", _claude),
    "chat": (r"gpt-\d|o\d", _gpt),
    "responses": (r"gpt-\d|o\d", _gpt),
    "gemini": ("gemini-", _gemini),
}
