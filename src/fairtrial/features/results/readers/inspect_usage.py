"""Separate an arm's usage in an Inspect log from that of its graders and simulated users.

Inspect totals a sample's usage by model, whoever called it, and by default the model on trial also
grades. A sample's events say who made each call. Without them, the log's roles have to do.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from fairtrial.features.results.readers import values
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str

INPUT_TOKENS = ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write")
_MAIN_COUNTS = ("input_tokens", "output_tokens")
_GRADING_ROLE = re.compile(r"(?i)grad(er|ing)|judg|scor(er|ing)|evaluator|(?<![a-z])user(?![a-z])")
_SCORING_SPANS = ("scorer", "scorers")
# Inspect's own scorers that call no model.
_PLAIN_SCORERS = {"answer", "choice", "exact", "f1", "includes", "match", "pattern"}


def needs_events(summary: Json) -> bool:
    """Return whether a sample's usage may include a grader's, so that its events must be read."""
    models = get_dict(summary, "model_usage")
    if not models or get_dict(summary, "metadata", "fairtrial"):
        return False
    has_plain_scorers = get_dict(summary, "scores").keys() <= _PLAIN_SCORERS
    return len(models) > 1 or bool(summary.get("role_usage")) or not has_plain_scorers


class ArmUsage:
    """Finds the arm's part of each sample's usage, in a log with this `eval` section.

    `assumed_graders` gathers the models that were left out with nothing to show who called them.
    """

    def __init__(self, spec: Json, samples: Sequence[Json]) -> None:
        self.assumed_graders: set[str] = set()
        self._model_by_role = {
            role: _model_name(model) for role, model in get_dict(spec, "model_roles").items()
        }
        self._graders = {m for role, m in self._model_by_role.items() if _GRADING_ROLE.search(role)}
        for scorer in get_dicts(spec.get("scorers")):
            self._graders.add(_model_name(get_dict(scorer, "options").get("model")))
        used = {model for sample in samples for model in get_dict(sample, "model_usage")}
        # Usage may be listed under a longer name, with a date or another provider's prefix.
        name = get_str(spec, "model")
        stem = name.rpartition("/")[2].removesuffix("-latest")
        spelling = re.compile(rf"(.*/)?{re.escape(stem)}(-[\d-]{{4,}})?")
        on_trial = used & {name} or set(filter(spelling.fullmatch, used)) or used - self._graders
        helpers = {m for role, m in self._model_by_role.items() if not _GRADING_ROLE.search(role)}
        self._own_models = on_trial | helpers

    def of(self, sample: Json, events: Sequence[Json]) -> list[Json]:
        """Return records of usage that add up to the arm's. An empty list means it is unknown."""
        own_calls: dict[str, list[Json]] = defaultdict(list)
        grading_calls: dict[str, list[Json]] = defaultdict(list)
        for call, is_scoring in _model_calls(events, set(), is_scoring=False):
            is_grading = is_scoring or _GRADING_ROLE.search(get_str(call, "role"))
            calls = (grading_calls if is_grading else own_calls)[get_str(call, "model")]
            usage = get_dict(call, "output", "usage")
            if usage and call.get("cache") != "read":
                calls.append(usage)
        records: list[Json] = []
        for model in get_dict(sample, "model_usage"):
            total = get_dict(sample, "model_usage", model)
            if model in own_calls or model in self._own_models:
                grading = grading_calls.get(model) or self._usage_in_grading_roles(sample, model)
                records += _own_part(total, own_calls[model], grading)
            elif model not in grading_calls and model not in self._graders:
                self.assumed_graders.add(model)
        return records

    def _usage_in_grading_roles(self, sample: Json, model: str) -> list[Json]:
        """Return what a model used in the role of a grader or a user."""
        return [
            get_dict(usage)
            for role, usage in get_dict(sample, "role_usage").items()
            if _GRADING_ROLE.search(role) and self._model_by_role.get(role) == model
        ]


def _own_part(total: Json, own: Sequence[Json], grading: Sequence[Json]) -> Sequence[Json]:
    """Return the arm's part of a model's total, given its own calls and its grading ones."""
    # Some writers, and a log that was scored later, leave the grader out of the total already.
    is_all_own = own and all(values.total(own, key) == total.get(key) for key in _MAIN_COUNTS)
    if is_all_own or not grading:
        return [total]
    if own:
        return own
    remainder = {
        key: max(0, get_int(total, key) - sum(get_int(usage, key) for usage in grading))
        for key in (*INPUT_TOKENS, "output_tokens")
    }
    cost = values.amount(total.get("total_cost"))
    grading_cost = values.total(grading, "total_cost")
    if cost is None or grading_cost is None:
        return [remainder]
    return [{**remainder, "total_cost": cost - grading_cost}]


def _model_name(model: object) -> str:
    """Return the name of a model that a log gives as text, or as an object of settings."""
    return model if isinstance(model, str) else get_str(get_dict(model), "model")


def _model_calls(
    events: Sequence[Json], scoring_spans: set[str], is_scoring: bool
) -> Iterator[tuple[Json, bool]]:
    """Yield each call of a model, and whether a scorer made it.

    Newer logs put each event in a span. Older ones mark where a step begins and ends, and nest the
    events of a tool or a subtask.
    """
    is_in_scoring_step = False
    for event in events:
        kind = event.get("event")
        opens_scorer = event.get("type") in _SCORING_SPANS
        is_in_scoring_span = get_str(event, "span_id") in scoring_spans
        is_by_scorer = is_scoring or is_in_scoring_step or is_in_scoring_span
        if kind == "step" and opens_scorer:
            is_in_scoring_step = event.get("action") == "begin"
        elif kind == "span_begin" and get_str(event, "id"):
            if opens_scorer or get_str(event, "parent_id") in scoring_spans:
                scoring_spans.add(get_str(event, "id"))
        elif kind == "model":
            yield event, is_by_scorer
        yield from _model_calls(get_dicts(event.get("events")), scoring_spans, is_by_scorer)
