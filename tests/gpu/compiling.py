"""The kernels of `compile --suite` give the values of plain loops."""

from __future__ import annotations

import subprocess
from pathlib import Path

from product import Kfleet, main, verdict

HERE = Path(__file__).resolve().parent


def check(kfleet: Kfleet) -> bool:
    program = kfleet.new_folder() / "suite_check"
    flags = ("-arch=native", f"-I{HERE.parents[1]}/lib/plan/suite")
    subprocess.run(["nvcc", *flags, HERE / "suite_check.cu", "-o", program], check=True)
    done = subprocess.run([program], capture_output=True, text=True)
    return verdict(done.returncode == 0, (done.stdout + done.stderr).strip())


if __name__ == "__main__":
    main(check)
