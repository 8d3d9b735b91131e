"""Rows on Dask workers. Dask is imported only when a Dask collection is given."""
