"""The steps of a run. Airflow operators and the command line are both thin callers of these."""

RETRIES = 3
"""How often a step is tried again. For a slot, that is how many lost VMs it survives."""
