"""Hot loops. They need numpy and numba only, run serially and release the GIL."""
