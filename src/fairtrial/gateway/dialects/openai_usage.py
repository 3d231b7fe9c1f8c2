"""The usage in OpenAI's replies, and in those of the many servers that imitate them."""

from collections.abc import Mapping

from fairtrial.files.json_access import Json, get_dict, get_dicts, get_str
from fairtrial.gateway.dialects.base import Bill, Charge, number_in
from fairtrial.gateway.dialects.counts import count, required_count
from fairtrial.records.attempt import Usage

# Where servers put their counts of cached tokens. `{}` is the name of the input's own count.
_CACHE_READS = (
    "{}_details.cached_tokens",
    "prompt_cache_hit_tokens",
    "cache_read_input_tokens",
    "cached_tokens",
    "num_cached_tokens",
)
_CACHE_WRITES = (
    "{}_details.cache_write_tokens",
    "{}_details.cache_creation_tokens",
    "{}_details.cache_creation_input_tokens",
    "cache_creation_input_tokens",
)
_HOUR_LONG_WRITES = ("{}_details.cache_creation_token_details.ephemeral_1h_input_tokens",)
_HALF_DAY_WRITES = (
    "{}_details.cache_write_tokens_details.ttl_12h_tokens",
    "cache_write_tokens_details.ttl_12h_tokens",
)


def chat_bill(body: Json) -> Bill:
    """Return the bill of a Chat Completions reply."""
    return _bill(body, "prompt_tokens", "completion_tokens", {})


def responses_bill(body: Json) -> Bill:
    """Return the bill of a Responses reply."""
    searches = sum(item.get("type") == "web_search_call" for item in get_dicts(body.get("output")))
    return _bill(body, "input_tokens", "output_tokens", {"web_searches": searches})


def _bill(body: Json, input_name: str, output_name: str, units: Mapping[str, int]) -> Bill:
    """Return a bill. OpenAI counts cached tokens within the input, and reasoning within the output.

    Other servers count either apart, which shows in their total.
    """
    counts = get_dict(body, "usage")

    def count_in(places: tuple[str, ...]) -> int:
        return count(counts, *(place.format(input_name) for place in places))

    sent, output = required_count(counts, input_name), required_count(counts, output_name)
    read, written = count_in(_CACHE_READS), count_in(_CACHE_WRITES)
    reasoning = count(counts, f"{output_name}_details.reasoning_tokens", "reasoning_tokens")
    total = count(counts, "total_tokens")
    unexplained = total - sent - output if total else 0
    if unexplained and unexplained == read + written:
        sent, unexplained = sent + unexplained, 0
    elif unexplained > 0:
        output += unexplained
        # Google's imitation shows its models' thinking in the total alone.
        is_thinking = not reasoning and "gemini" in get_str(body, "model")
        unexplained = 0 if is_thinking else unexplained - reasoning
    elif not total and reasoning > output:
        output += reasoning
    adds_up = not unexplained and read + written <= sent and reasoning <= output
    fresh = sent - read - written if read + written <= sent else sent
    usage = Usage(input=fresh, cache_read=read, cache_write=written, output=output)
    long_writes = {
        "cache_write_1h_tokens": min(written, count_in(_HOUR_LONG_WRITES)),
        "cache_write_12h_tokens": min(written, count_in(_HALF_DAY_WRITES)),
    }
    terms = {"service_tier": get_str(body, "service_tier")}
    return Bill([Charge(usage, {**units, **long_writes})], terms, _stated_usd(counts), adds_up)


def _stated_usd(counts: Json) -> float | None:
    """Return OpenRouter's own figure. With the user's own key, `cost` is only its fee."""
    cost = number_in(counts, "cost")
    if cost is None or not counts.get("is_byok"):
        return cost
    upstream = number_in(get_dict(counts, "cost_details"), "upstream_inference_cost")
    return None if upstream is None else cost + upstream
