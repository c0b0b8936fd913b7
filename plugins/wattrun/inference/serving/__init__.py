"""Single requests, gathered into batches and timed."""
