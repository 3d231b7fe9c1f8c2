"""Model or harness? Split a complete grid's variation. It describes these levels only."""

import math
from dataclasses import dataclass

import numpy as np

from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA, Floats, t_upper, z_upper

RESAMPLES = 2000


@dataclass(frozen=True)
class Effect:
    """`size` is the root mean square of the effects; `variance` is corrected for noise."""

    size: Estimate
    variance: float


@dataclass(frozen=True)
class Split:
    model: Effect
    harness: Effect
    interaction: Effect

    @property
    def harness_to_model(self) -> float | None:
        """Given only when both effects are clear of zero, as it is wildly unstable otherwise."""
        clear = all(effect.size.low and effect.variance for effect in (self.model, self.harness))
        return self.harness.variance / self.model.variance if clear else None


def split(shares: Floats) -> Split:
    """`shares` is indexed by task, model and harness."""
    centred = shares - shares.mean(axis=(1, 2), keepdims=True)
    model, harness = centred.mean(axis=2), centred.mean(axis=1)
    rest = centred - model[:, :, None] - harness[:, None, :]
    interaction = _effect(rest.reshape(len(shares), -1))
    # Only the main effects' intervals have a known coverage.
    unbounded = Effect(Estimate(interaction.size.value, None, None), interaction.variance)
    return Split(_effect(model), _effect(harness), unbounded)


def _effect(effects: Floats) -> Effect:
    n, means = len(effects), effects.mean(axis=0)
    raw = float(np.mean(means**2))
    noise = float(np.mean(effects.var(axis=0, ddof=1))) / n
    draw = np.random.default_rng(0)
    drawn = (np.bincount(draw.integers(n, size=n), minlength=n) for _ in range(RESAMPLES))
    shifts = np.array([times @ effects / n - means for times in drawn])
    reach = float(np.quantile(np.sqrt(np.mean(shifts**2, axis=1)), 1 - ALPHA))
    reach *= t_upper(n - 1, ALPHA / 2) / z_upper(ALPHA / 2) * math.sqrt(n / (n - 1))
    size = math.sqrt(raw)
    return Effect(Estimate(size, max(0.0, size - reach), size + reach), max(0.0, raw - noise))
