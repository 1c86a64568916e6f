"""The processes: the fork server, and the workers that it forks."""
