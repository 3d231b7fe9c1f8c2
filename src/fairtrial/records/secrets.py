"""The secrets of arms and tasks, and copies of records that are without them."""

from dataclasses import replace

from fairtrial.files.redaction import REDACTED, Redactor, without_remote_passwords
from fairtrial.records.arm import Arm
from fairtrial.records.attempt import Attempt, Grading
from fairtrial.records.task import Flag, Task
from fairtrial.records.variables import FromEnv, Variables, masked, redactor_for

_NO_SECRETS = Redactor()


def arm_without_secrets(arm: Arm, others: Redactor = _NO_SECRETS) -> Arm:
    """Return an arm as it is stored and shown."""
    redactor = redactor_for(arm.all_variables) | others

    def clean(variables: Variables, suffix: str = "") -> dict[str, str | FromEnv]:
        values = masked({name + suffix: value for name, value in variables.items()}).values()
        return {
            name: redactor.text(value) if isinstance(value, str) else value
            for name, value in zip(variables, values, strict=True)
        }

    servers = {
        name: server.replace(
            args=redactor.within(server.args),
            env=clean(server.env),
            headers=clean(server.headers, "_HEADERS"),
        )
        for name, server in arm.mcp.items()
    }
    command, args = redactor.within((arm.command, arm.args))
    return arm.replace(env=clean(arm.env), command=command, args=args, mcp=servers)


def task_redactor(task: Task) -> Redactor:
    """Return a redactor for a task's secrets. A value that its own code holds is not one."""
    public = (task.tests, task.fix or b"", task.check or b"", task.prompt.encode(errors="replace"))
    return redactor_for(task.facts.environment.variables).except_those_in(*public)


def task_without_secrets(task: Task, others: Redactor = _NO_SECRETS) -> tuple[Task, list[str]]:
    """Return a task as it is exported, and the variables and settings that lost a secret."""
    redactor = task_redactor(task) | others
    environment = task.facts.environment

    def clean(text: str) -> str:
        return without_remote_passwords(redactor.file(text.encode()).decode())

    variables = {
        name: clean(value) if isinstance(value, str) else REDACTED
        for name, value in environment.variables.items()
    }
    left_out = [name for name in variables if variables[name] != environment.variables[name]]
    services = {
        name: service.replace(
            command=clean(service.command),
            ready=service.ready and clean(service.ready),
            users={user: clean(password) for user, password in service.users.items()},
            env={variable: clean(value) for variable, value in service.env.items()},
        )
        for name, service in environment.services.items()
    }
    cleaned = environment.replace(
        variables=variables,
        services=services,
        setup=tuple(map(clean, environment.setup)),
        build=environment.build and clean(environment.build),
        prepare=tuple(map(clean, environment.prepare)),
        command=environment.command and clean(environment.command),
    )
    for key in ("setup", "build", "prepare", "command", "services"):
        if getattr(cleaned, key) != getattr(environment, key):
            left_out.append(f"tests.{key}")
    return replace(task, facts=task.facts.replace(environment=cleaned)), sorted(left_out)


def attempt_without_secrets(attempt: Attempt, redactor: Redactor) -> Attempt:
    """Return an attempt without secrets in any text that came from a program or a provider."""
    ending, grading = attempt.ending, attempt.grading
    return attempt.replace(
        ending=ending and ending.replace(detail=redactor.text(ending.detail)),
        events=tuple(event.replace(detail=redactor.text(event.detail)) for event in attempt.events),
        flags=_flags_without_secrets(attempt.flags, redactor),
        grading=grading and grading_without_secrets(grading, redactor),
    )


def grading_without_secrets(grading: Grading, redactor: Redactor) -> Grading:
    """Return a grading without secrets in its messages. Test ids are kept as they are."""
    return grading.replace(
        detail=redactor.text(grading.detail),
        messages={test: redactor.text(text) for test, text in grading.messages.items()},
        flags=_flags_without_secrets(grading.flags, redactor),
        log=redactor.text(grading.log),
    )


def _flags_without_secrets(flags: tuple[Flag, ...], redactor: Redactor) -> tuple[Flag, ...]:
    return tuple(flag.replace(evidence=redactor.text(flag.evidence)) for flag in flags)
