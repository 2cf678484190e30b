"""Find what is odd in satellite and aerial imagery."""
