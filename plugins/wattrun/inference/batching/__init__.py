"""Which rows share a batch, and how many."""
