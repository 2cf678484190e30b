"""Grids, readers, masks and the writer: the only layer that opens rasters."""
