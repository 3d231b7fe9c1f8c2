"""Help that fits 80 columns and says nothing of Python's types."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

SECTIONS = {
    "Start": ("demo", "doctor", "init"),
    "Make tasks": ("mine", "tasks", "check"),
    "Run": ("plan", "calibrate", "run"),
    "Decide": ("report", "compare", "gate", "leaderboard"),
    "Examine": ("trials", "audit", "judge", "review", "regrade"),
    "Share and keep": ("export", "replay", "schema", "cache"),
}


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (p for p in self.get_params(ctx) if p.param_type_name == "argument")
        return ["[OPTIONS]", *(str(argument.metavar) for argument in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _parameters(self.get_params(ctx), formatter)


class CommandGroup(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, names in (
            SECTIONS.items() if ctx.parent is None else [("Commands", self.commands)]
        ):
            with formatter.section(title):
                formatter.write_dl([(n, self.commands[n].get_short_help_str(200)) for n in names])
        _parameters(self.get_params(ctx), formatter)


def _parameters(parameters: list[Any], formatter: Any) -> None:
    rows = []
    for parameter in parameters:
        if parameter.param_type_name == "option":
            flags = ", ".join(sorted(parameter.opts, key=len) + parameter.secondary_opts)
            rows.append((f"{flags} {parameter.metavar or ''}".rstrip(), parameter.help or ""))
        elif parameter.help:
            rows.append((parameter.metavar, parameter.help))
    with formatter.section("Options"):
        formatter.write_dl(rows, col_max=24)
