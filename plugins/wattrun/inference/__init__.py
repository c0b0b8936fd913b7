"""Running a model over rows."""
