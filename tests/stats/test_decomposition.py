"""Effects of models and harnesses."""

import numpy as np

from fairtrial.stats.decomposition import split_effects


def test_a_grid_is_split_into_the_effects_that_made_it():
    draw = np.random.default_rng(1)
    chances = 0.5 + np.array([-0.2, 0.2])[:, None] + np.zeros(3)
    result = split_effects(draw.binomial(5, chances, (200, 2, 3)) / 5)
    assert result.model.size.low < 0.2 < result.model.size.high
    assert result.harness.size.low == 0
    assert result.harness_to_model is None
    assert result.interaction.variance < 1e-3
