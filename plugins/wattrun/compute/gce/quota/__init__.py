"""Quota: what a run needs, what an error about it means, and who holds it."""
