"""Scoring two dates."""
