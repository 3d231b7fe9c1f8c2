"""Choose where a run's trials are carried out."""

import uuid

from fairtrial.errors import FairtrialError
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.manifest import workers_differ_warning
from fairtrial.running.context import TrialContext
from fairtrial.running.engine import Engine, LocalEngine
from fairtrial.running.local_context import sandbox_options
from fairtrial.running.machine import capacity_for, size_of
from fairtrial.running.request import RunRequest


def open_engine(
    project: Project, context: TrialContext, request: RunRequest, progress: Progress
) -> Engine:
    """Return an engine on this machine, or on the Dask cluster that the request names."""
    if request.scheduler is None:
        arms = [resolved.arm for resolved in request.arms.values()]
        capacity = capacity_for(arms, request.jobs, progress, size_of(context.sandbox))
        return LocalEngine(context, capacity)
    try:
        from fairtrial.running.cluster import DaskEngine
        from fairtrial.running.worker import WorkerSetup
    except ImportError:
        fix = "Install fairtrial with its `dask` extra."
        raise FairtrialError("Dask is not installed", fix) from None
    options = sandbox_options(project, context.sandbox.isolation.kind)
    if options.image.dockerfile:
        fix = "Push the image, and name it under `container.image`."
        raise FairtrialError("workers cannot build this machine's Dockerfile", fix)
    build_env = project.settings.tests.build_env
    setup = WorkerSetup(uuid.uuid4().hex, options, build_env, list(request.arms.values()))
    engine = DaskEngine(request.scheduler, context, setup, request.jobs, progress)
    if warning := workers_differ_warning(engine.workers):
        progress.note(f"Warning: {warning}")
    return engine
