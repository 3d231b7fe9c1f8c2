"""How much of a grid's variation is due to its own models, and how much to its harnesses."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA, Floats, t_upper, z_upper

RESAMPLES = 2000


@dataclass(frozen=True)
class Effect:
    """One factor's effects: their root mean square, and their variance corrected for noise."""

    size: Estimate
    variance: float


@dataclass(frozen=True)
class Split:
    """The effects of the model, of the harness, and of their interaction."""

    model: Effect
    harness: Effect
    interaction: Effect

    @property
    def harness_to_model(self) -> float | None:
        """The ratio of the variances. It is unstable, so None, unless both are clear of zero."""
        if all(effect.size.low and effect.variance for effect in (self.model, self.harness)):
            return self.harness.variance / self.model.variance
        return None


def split_effects(shares: Floats) -> Split:
    """Split shares indexed by task, model and harness, as a two-way ANOVA does (Fisher, 1925)."""
    centred = shares - shares.mean(axis=(1, 2), keepdims=True)
    model = centred.mean(axis=2)
    harness = centred.mean(axis=1)
    remainder = centred - model[:, :, None] - harness[:, None, :]
    interaction = _effect(remainder.reshape(len(shares), -1))
    # Only the main effects' intervals have a known coverage.
    interaction = replace(interaction, size=Estimate(interaction.size.value, None, None))
    return Split(_effect(model), _effect(harness), interaction)


def _effect(effects: Floats) -> Effect:
    """Summarise effects indexed by task and level, with a bootstrap over tasks (Efron, 1979)."""
    tasks = len(effects)
    means = effects.mean(axis=0)
    mean_square = float(np.mean(means**2))
    noise = float(np.mean(effects.var(axis=0, ddof=1))) / tasks
    random = np.random.default_rng(0)
    draws = (random.integers(tasks, size=tasks) for _ in range(RESAMPLES))
    resampled = np.array([np.bincount(draw, minlength=tasks) @ effects / tasks for draw in draws])
    distances = np.sqrt(np.mean((resampled - means) ** 2, axis=1))
    # A bootstrap of few tasks is too narrow, so it is widened as a t interval would be.
    widening = t_upper(tasks - 1, ALPHA / 2) / z_upper(ALPHA / 2) * math.sqrt(tasks / (tasks - 1))
    half_width = float(np.quantile(distances, 1 - ALPHA)) * widening
    size = math.sqrt(mean_square)
    interval = Estimate(size, max(0.0, size - half_width), size + half_width)
    return Effect(interval, max(0.0, mean_square - noise))
