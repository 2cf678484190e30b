"""One job: sample, fit, score, write. The only layer that schedules work."""
