"""Sample, fit, score and find regions: the only layer that schedules work."""
