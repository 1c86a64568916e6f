"""sbatch, squeue and scancel for several clusters, which a real Slurm has only with its database.

The arguments are the queue's file, the command's name and its own arguments. No job ever starts,
and each cluster numbers its jobs from 1.
"""

import json
import os
import sys
from pathlib import Path

path, command, *words = sys.argv[1:]
jobs = json.loads(Path(path).read_text())
named = [word.partition("=")[2] for word in words if word.startswith(("--cluster=", "--clusters="))]
default = os.environ.get("SBATCH_CLUSTERS", "") if command == "sbatch" else ""
clusters = (named[-1] if named else default).split(",")


def jobs_of(cluster):
    return [job for job in jobs if job[0] == cluster]


if command == "squeue":
    for cluster in clusters:
        if "--noheader" not in words:
            print(f"CLUSTER: {cluster}\n" * bool(cluster) + "JOBID|STATE|REASON")
        for number, (_, state) in enumerate(jobs_of(cluster), 1):
            print(f"{number}|{state}|Priority")
    sys.exit()
if command == "sbatch":
    jobs.append([clusters[0], "PENDING"])
    print(f"{len(jobs_of(clusters[0]))};{clusters[0]}".rstrip(";"))
else:
    (cluster,) = clusters
    for number in filter(str.isdigit, words):
        jobs_of(cluster)[int(number) - 1][1] = "CANCELLED"
Path(path + ".new").write_text(json.dumps(jobs))
os.rename(path + ".new", path)
