"""Arrays in, arrays out: how a model is fitted, applied and stored. No rasterio, xarray or dask."""
