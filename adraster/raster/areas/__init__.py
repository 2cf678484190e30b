"""Parts of the ground, given as a raster or as polygons."""
