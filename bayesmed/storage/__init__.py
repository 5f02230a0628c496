"""Results as single NetCDF files. Nothing is pickled, so loading a file executes no code."""
