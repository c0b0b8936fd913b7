"""Get VMs, set them to work, and give them back."""
