"""Lasting changes in many dates: arrays in, arrays out."""
