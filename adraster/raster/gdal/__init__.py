"""Getting pixels out of GDAL: names, settings, open handles and decoded blocks."""
