"""Executables for `deploy --binary`."""

import subprocess
from pathlib import Path

FAULTY = r"""
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], FAILS) == 0)
        return fputs("this build is broken\n", stderr), 1;
    return execv(REAL, argv);
}
"""


def next_release(path, real):
    """It works as `real` does, but is another file."""
    path.write_bytes(Path(real).read_bytes() + b"next")
    path.chmod(0o755)
    return path


def faulty(path, real, fails):
    """It hands over to `real`, unless its first argument is `fails`."""
    command = ["cc", "-xc", "-", "-o", path, f'-DREAL="{real}"', f'-DFAILS="{fails}"']
    subprocess.run(command, input=FAULTY, text=True, check=True)
    return path
