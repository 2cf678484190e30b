"""The hot loops in CUDA, run through CuPy. These modules import without CuPy."""
