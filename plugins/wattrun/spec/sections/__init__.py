"""The blocks of an experiment file."""
