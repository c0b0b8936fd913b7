"""What is stored, and what is passed between tasks."""
