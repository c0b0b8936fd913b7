"""Check the input and freeze the run, before any VM is paid for."""
