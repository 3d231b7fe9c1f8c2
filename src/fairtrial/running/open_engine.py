"""Choose where a run's trials are carried out."""

import uuid

from fairtrial.errors import FairtrialError
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.manifest import unlike_workers
from fairtrial.running.context import TrialContext
from fairtrial.running.engine import Engine, LocalEngine
from fairtrial.running.local_context import sandbox_options
from fairtrial.running.machine import capacity_for, size_of
from fairtrial.running.request import RunRequest


def open_engine(
    project: Project,
    site: TrialContext,
    request: RunRequest,
    progress: Progress,
) -> Engine:
    contenders, scheduler, jobs = list(request.arms.values()), request.scheduler, request.jobs
    if scheduler is None:
        return LocalEngine(
            site,
            capacity_for(
                [found.arm for found in contenders], jobs, progress, size_of(site.sandbox)
            ),
        )
    try:
        from fairtrial.running.cluster import DaskEngine
        from fairtrial.running.worker import Setup
    except ImportError:
        raise FairtrialError(
            "Dask is not installed", "Install fairtrial with its `dask` extra."
        ) from None
    wish = sandbox_options(project, site.sandbox.isolation.kind)
    if wish.image.dockerfile:
        raise FairtrialError(
            "workers cannot build this machine's Dockerfile",
            "Push the image, and name it under `container.image`.",
        )
    engine = DaskEngine(
        scheduler,
        site,
        Setup(uuid.uuid4().hex, wish, project.settings.tests.build_env, contenders),
        jobs,
        progress,
    )
    if said := unlike_workers(engine.workers):
        progress.note(f"Warning: {said}")
    return engine
