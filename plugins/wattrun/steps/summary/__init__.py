"""Sum up a run, however it ended."""
