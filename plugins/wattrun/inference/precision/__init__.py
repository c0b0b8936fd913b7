"""Running a model in fewer bits, within a tolerance."""
