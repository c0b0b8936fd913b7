"""Rows to a model's inputs."""
