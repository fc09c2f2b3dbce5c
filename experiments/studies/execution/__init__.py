"""Running a study's replications: in this process, in local processes or on Dask."""
