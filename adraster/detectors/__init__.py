"""Detectors on plain arrays. Nothing here imports rasterio, xarray or dask."""
