"""Times a workload on a CPU or a GPU."""
