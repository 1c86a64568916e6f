"""Stands in for Docker: takes only its flags, and has podman do the work.

As with Docker's daemon, the container gets no descriptor but the streams. --gpus is only noted.
"""

import json
import os
import subprocess
import sys

RUN_FLAGS = "--pull --name --label --user --network --ipc --security-opt --entrypoint --volume"
RUN_FLAGS += " --env --device --group-add --cap-add --gpus"

command, *words = sys.argv[1:]
with open(os.path.join(os.path.dirname(os.environ["CONTAINERS_CONF"]), "docker.log"), "a") as log:
    print(json.dumps(sys.argv[1:]), file=log)
if command == "image":
    done = subprocess.run(["podman", command, *words], stdout=subprocess.PIPE, text=True)
    print(done.stdout and f"sha256:{done.stdout}", end="")
    sys.exit(done.returncode)
flags = []
if command == "rm":
    assert words[:-1] == ["--force"]
    flags = ["--time", "0"]
while command == "run" and words[0].startswith("--"):
    flag = words.pop(0)
    assert flag == "--rm" or flag in RUN_FLAGS.split(), f"unknown flag: {flag}"
    given = [flag] if flag == "--rm" else [flag, words.pop(0)]
    flags += given * (flag != "--gpus")
os.execvp("podman", ["podman", command, *flags, *words])
