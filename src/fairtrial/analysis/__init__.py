"""From trials to scores, comparisons and decisions."""
