"""An operator for each step of a run."""
