"""Many jobs from one table."""
