"""Prove a task that has its own image: its solution must resolve it, and doing nothing must not."""

import dataclasses
from datetime import date

from fairtrial.files.cache import Cache
from fairtrial.records.attempt import Grading
from fairtrial.records.base import Record, digest
from fairtrial.records.secrets import grading_without_secrets, task_redactor
from fairtrial.running.image_runner import ImageRunner, Verification
from fairtrial.sandbox.base import Job


class ImageProof(Record):
    """The grades of a task's solution, if it has one, and of doing nothing.

    `unreachable_hosts` did not answer its verifier then either, so they explain no failure.
    """

    reference: Grading | None
    nothing: Grading
    unreachable_hosts: tuple[str, ...] = ()

    @property
    def problem(self) -> str | None:
        """Why the task cannot tell good work from none, if it cannot."""
        if self.reference and self.reference.grade != "resolved":
            cause = f"its own solution does not resolve it: {self.reference.detail}"
            if self.unreachable_hosts:
                return f"{cause}, and {self.unreachable_hosts[0]} could not be reached"
            return cause
        return "doing nothing resolves it" if self.nothing.grade == "resolved" else None


def prove_image_task(runner: ImageRunner, cache: Cache, *, afresh: bool = False) -> ImageProof:
    """Return a task's proof. One that holds is kept for a day, as verifiers download things."""
    images = (runner.image.id, runner.verifier_image.id)
    key = digest(
        "image task", runner.task.graded_hash, images, runner.defaults, date.today().isoformat()
    )
    if not afresh and (stored := cache.read("grades", key)):
        return ImageProof.model_validate_json(stored)
    solved = _verification(runner, with_solution=True) if runner.task.has_reference else None
    untouched = _verification(runner, with_solution=False)
    redactor = task_redactor(runner.task)
    proof = ImageProof(
        reference=solved and grading_without_secrets(solved.grading, redactor),
        nothing=grading_without_secrets(untouched.grading, redactor),
        unreachable_hosts=(solved or untouched).unreachable_hosts,
    )
    if proof.problem:
        cache.forget("grades", key)
    else:
        cache.write("grades", key, proof.model_dump_json().encode())
    return proof


def _verification(runner: ImageRunner, *, with_solution: bool) -> Verification:
    """Run the task's solution, or nothing, in a fresh container, and then its verifier."""
    envelope = runner.defaults.for_task(runner.task.limits)
    with runner.start(envelope) as container:
        if with_solution:
            finished = runner.run_solution(container, envelope)
        else:
            finished = runner.run_agent(container, Job(["true"], envelope))
        verification = runner.verify(container, envelope)
    if not finished.exit_code and not finished.limit:
        return verification
    how = finished.limit or f"exit code {finished.exit_code}"
    detail = f"{verification.grading.detail}, after the solution ended with {how}"
    return dataclasses.replace(verification, grading=verification.grading.replace(detail=detail))
