"""A reply's cost is right, or unknown."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairtrial.gateway.exchange import Exchange
from fairtrial.gateway.meter import Meter
from fairtrial.gateway.prices import PriceList, seller_of
from fairtrial.gateway.routes import find_route
from fairtrial.records.arm import Prices, Provider
from fairtrial.records.envelope import Budget

MESSAGES, CHAT, RESPONSES = "/v1/messages", "/v1/chat/completions", "/v1/responses"
HAIKU, OPUS, GPT = "claude-haiku-4-5", "claude-opus-5-5", "gpt-6.1-sol"
COUNTS = {"input_tokens": 10_000, "output_tokens": 1000}
CHAT_COUNTS = {"prompt_tokens": 10_000, "completion_tokens": 1000}


def metered(path, model, usage, seller=None, request=None, alias=None, prices=None, **body):
    dialect = find_route(path).dialect
    meter = Meter(Budget(), PriceList(prices or {}), model)
    key = "usageMetadata" if dialect.api == "google" else "usage"
    reply = dialect.reply({"model": model, key: usage, **body})
    prompt = dialect.prompt(request or {})
    meter.admit()
    meter.record(Exchange(model, prompt, reply, None, seller or dialect.api, alias))
    return meter.metering()


def cost(*args, **options):
    metering = metered(*args, **options)
    assert metering.cost_complete
    return metering.cost_usd


def test_a_standard_reply_costs_its_listed_price():
    assert cost(MESSAGES, HAIKU, COUNTS) == pytest.approx(0.015)


@pytest.mark.parametrize("tier, factor", [("default", 1), ("priority", 2), ("flex", 0.5)])
@pytest.mark.parametrize("path, counts", [(CHAT, CHAT_COUNTS), (RESPONSES, COUNTS)])
def test_the_tier_that_was_served_sets_the_price(path, counts, tier, factor):
    served = cost(path, GPT, counts, request={"service_tier": "priority"}, service_tier=tier)
    assert served == pytest.approx(factor * cost(path, GPT, counts))


def test_the_tier_that_was_asked_for_counts_if_the_reply_names_none():
    asked = cost(CHAT, GPT, CHAT_COUNTS, request={"service_tier": "priority"})
    assert asked == pytest.approx(2 * cost(CHAT, GPT, CHAT_COUNTS))


@pytest.mark.parametrize("terms, factor", [({"speed": "fast"}, 2), ({"inference_geo": "us"}, 1.1)])
def test_fast_mode_and_a_region_cost_more(terms, factor):
    standard = cost(MESSAGES, OPUS, COUNTS)
    assert cost(MESSAGES, OPUS, COUNTS | terms) == pytest.approx(factor * standard)


def test_a_tier_with_no_listed_price_has_an_unknown_cost():
    metering = metered(CHAT, GPT, CHAT_COUNTS, service_tier="unheard-of")
    assert (metering.cost_usd, metering.cost_complete) == (None, False)


def test_a_fallback_is_billed_once_and_as_the_model_that_answered():
    declined = {"type": "message", "model": OPUS, "input_tokens": 10_000, "output_tokens": 0}
    iterations = [declined, COUNTS | {"type": "fallback_message", "model": HAIKU}]
    content = [{"type": "fallback", "to": {"model": HAIKU}}]
    metering = metered(MESSAGES, OPUS, COUNTS | {"iterations": iterations}, content=content)
    assert metering.cost_usd == pytest.approx(0.015)
    assert metering.observed["models_served"] == (HAIKU,)


@pytest.mark.parametrize("served, expected", [(HAIKU, 0.015), ("weights.gguf", 1)])
def test_ones_own_price_covers_another_served_model_only_if_that_has_none(served, expected):
    content = [{"type": "fallback", "to": {"model": served}}]
    prices = {OPUS: Prices(input=100, output=0)}
    assert cost(MESSAGES, OPUS, COUNTS, prices=prices, content=content) == pytest.approx(expected)


def test_an_advisor_is_billed_as_its_own_model():
    iterations = [COUNTS | {"type": "message"}, COUNTS | {"type": "advisor_message", "model": OPUS}]
    both = cost(MESSAGES, HAIKU, COUNTS | {"iterations": iterations})
    assert both == pytest.approx(0.015 + cost(MESSAGES, OPUS, COUNTS))


def test_iterations_do_not_add_up_to_a_long_context():
    model, part = "claude-haiku-5-5", {"input_tokens": 60_000, "output_tokens": 100}
    iterations = [part | {"type": "compaction"}, part | {"type": "message"}]
    both = cost(MESSAGES, model, part | {"iterations": iterations})
    assert both == pytest.approx(2 * cost(MESSAGES, model, part))


def test_a_write_to_the_12_hour_cache_costs_twice_the_input():
    details = {
        "cache_write_tokens": 10_000,
        "cache_write_tokens_details": {"ttl_12h_tokens": 10_000},
    }
    only_input = {"input_tokens": 10_000, "output_tokens": 0}
    written = cost(RESPONSES, GPT, only_input | {"input_tokens_details": details})
    assert written == pytest.approx(2 * cost(RESPONSES, GPT, only_input))


@pytest.mark.parametrize(
    "more, expected",
    [
        ({"completion_tokens_details": {"reasoning_tokens": 400}}, (10_000, 0, 1000)),
        (
            {"completion_tokens_details": {"reasoning_tokens": 400}, "total_tokens": 11_400},
            (10_000, 0, 1400),
        ),
        ({"completion_tokens_details": {"reasoning_tokens": 5000}}, (10_000, 0, 6000)),
        ({"prompt_cache_hit_tokens": 4000}, (6000, 4000, 1000)),
        ({"cached_tokens": 4000}, (6000, 4000, 1000)),
        ({"cache_read_input_tokens": 4000, "total_tokens": 15_000}, (10_000, 4000, 1000)),
        ({"prompt_tokens": "10000", "completion_tokens": 1000.0}, (10_000, 0, 1000)),
    ],
)
def test_counts_are_found_where_other_servers_put_them(more, expected):
    metering = metered(CHAT, GPT, CHAT_COUNTS | more)
    assert (metering.usage.input, metering.usage.cache_read, metering.usage.output) == expected
    assert metering.cost_complete


@pytest.mark.parametrize(
    "usage",
    [
        None,
        {},
        COUNTS,
        {"prompt_tokens": 0, "completion_tokens": 0},
        {"prompt_tokens": 10_000},
        CHAT_COUNTS | {"prompt_tokens": 0},
        *(CHAT_COUNTS | {"completion_tokens": odd} for odd in (-1, 1.5, "many", True, [], 1e30)),
        CHAT_COUNTS | {"total_tokens": 50_000},
        CHAT_COUNTS | {"total_tokens": 500},
        CHAT_COUNTS | {"prompt_tokens_details": {"cached_tokens": 20_000}},
    ],
    ids=str,
)
def test_usage_that_cannot_be_read_or_does_not_add_up_is_no_complete_cost(usage):
    assert not metered(CHAT, GPT, usage).cost_complete


def test_text_that_took_no_tokens_is_no_complete_cost():
    content = [{"type": "text", "text": "Done."}]
    usage = COUNTS | {"output_tokens": 0}
    assert not metered(MESSAGES, HAIKU, usage, content=content).cost_complete


def test_a_stream_that_has_only_its_opening_counts_has_no_plausible_bill():
    events = [
        {"type": "message_start", "message": {"usage": COUNTS}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]
    assert not find_route(MESSAGES).dialect.streamed_reply(events).is_bill_plausible


COUNT_NAMES = [*COUNTS, *CHAT_COUNTS, "total_tokens", "iterations", "cost", "speed"]
COUNT_NAMES += ["promptTokenCount", "cachedContentTokenCount", "totalTokenCount", "cached_tokens"]
ANY_USAGE = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 10**13) | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(COUNT_NAMES), inner)
    ),
)


@pytest.mark.parametrize("path", [MESSAGES, CHAT, RESPONSES, "/v1beta/models/m:generateContent"])
@given(usage=ANY_USAGE)
def test_any_usage_gives_a_cost_above_zero_or_an_incomplete_one(path, usage):
    metering = metered(path, HAIKU, usage)
    assert not metering.cost_complete or metering.cost_usd > 0


@pytest.mark.parametrize(
    "more, expected",
    [
        ({}, 0.015),
        ({"cost": 0.5}, 0.5),
        ({"cost": 0.025, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.5}}, 0.525),
    ],
)
def test_openrouters_own_figure_wins_over_the_price_of_its_name(more, expected):
    name = "anthropic/claude-haiku-4.5"
    assert cost(CHAT, name, CHAT_COUNTS | more, "openrouter") == pytest.approx(expected)


def test_a_bedrock_profile_has_its_own_price():
    profile = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
    assert cost(MESSAGES, HAIKU, COUNTS, "aws", alias=profile) == pytest.approx(1.1 * 0.015)


@pytest.mark.parametrize(
    "model, is_priced", [("deepseek-r1", False), ("gpt-oss-120b", False), (GPT, True)]
)
def test_on_ones_own_server_only_a_closed_model_has_its_makers_price(model, is_priced):
    seller = seller_of("local", Provider(api="openai", base_url="http://127.0.0.1:8000/v1"))
    usage = metered(CHAT, GPT, CHAT_COUNTS).usage
    assert (PriceList({}).cost(model, usage, seller) is not None) == is_priced
