"""Where trials run: in this process (`local`), in child processes (`processes`), or on a cluster (`dask`).

With workers, the process that writes the book is the `coordinator`. It sends each `worker` the same `job`. A
worker keeps a child process, `worker_main`, that runs the trials with a local executor of its own. On a
cluster, a worker lives inside a Dask worker as one of the `dask_plugins`. All obey the `shared_limits`.
"""
