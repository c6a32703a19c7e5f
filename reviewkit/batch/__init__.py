"""Running notebooks with papermill, here or on a Dask cluster."""
