"""What a search for VMs should do next: pure functions of its records, what is observed, and the time."""
