"""One module for each kind of product. Each finds its own among some files."""
