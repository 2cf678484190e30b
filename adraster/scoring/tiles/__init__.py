"""Scoring one image."""
