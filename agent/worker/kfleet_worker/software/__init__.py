"""What software a worker has loaded, and what else a job reads."""
