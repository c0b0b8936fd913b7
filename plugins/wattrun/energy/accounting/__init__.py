"""From a worker's samples to joules, dollars and grams."""
