"""Records the aten calls that a workload makes."""
