"""The writer of layers, files of polygons, and the staging that makes them appear whole."""
