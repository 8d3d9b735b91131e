"""Rows on Dask workers. Imported only when an estimator is given a Dask collection."""
