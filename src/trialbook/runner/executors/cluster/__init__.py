"""Runs trials in other processes, on this machine or on Dask workers."""
