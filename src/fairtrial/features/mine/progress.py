"""The result of mining, under its former name."""

from fairtrial.features.mine.mine import MiningResult

__all__ = ["MiningResult"]
