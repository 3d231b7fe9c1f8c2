"""The layout of `--help`, which fits 80 columns and says nothing of Python's types."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

from fairtrial.commandline.pipes import ignore_closed_pipes
from fairtrial.model_names import CLAUDE, GPT

_MAX_SUMMARY = 200
_SECTIONS = {
    "Start": ("demo", "doctor", "init"),
    "Make tasks": ("mine", "tasks", "check"),
    "Run": ("plan", "calibrate", "run"),
    "Decide": ("report", "compare", "gate", "leaderboard"),
    "Keep watch": ("pull-request", "history"),
    "Examine": ("trials", "audit", "judge", "review", "regrade"),
    "Share and keep": ("export", "replay", "schema", "cache"),
}


class Command(TyperCommand):
    """A command with our layout of help. Its examples name current models as {claude} and {gpt}."""

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        if self.help:
            self.help = self.help.replace("{claude}", CLAUDE).replace("{gpt}", GPT)
        super().format_help_text(ctx, formatter)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [param for param in self.get_params(ctx) if param.param_type_name == "argument"]
        return ["[OPTIONS]", *(str(argument.metavar) for argument in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_parameters(self.get_params(ctx), formatter)


class CommandGroup(TyperGroup):
    """A group of commands. The top-level group lists them in sections."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        ignore_closed_pipes()
        return super().main(*args, **kwargs)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = _SECTIONS if ctx.parent is None else {"Commands": tuple(self.commands)}
        for title, names in sections.items():
            rows = [(name, self.commands[name].get_short_help_str(_MAX_SUMMARY)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)
        _write_parameters(self.get_params(ctx), formatter)


def _write_parameters(parameters: list[Any], formatter: Any) -> None:
    rows = []
    for parameter in parameters:
        if parameter.param_type_name == "option":
            flags = ", ".join(sorted(parameter.opts, key=len) + parameter.secondary_opts)
            rows.append((f"{flags} {parameter.metavar or ''}".rstrip(), parameter.help or ""))
        elif parameter.help:
            rows.append((parameter.metavar, parameter.help))
    with formatter.section("Options"):
        formatter.write_dl(rows, col_max=24)
