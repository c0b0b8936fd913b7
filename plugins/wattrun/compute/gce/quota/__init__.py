"""Quota: what an error about it means, and who holds it."""
