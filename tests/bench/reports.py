"""How the time to import an ncu report grows with its size."""

import re

import bench
import rig

DATA = rig.ROOT / "tests/data/ncu"
LAUNCHES = 3
HEADER_LINES = {"details.txt": 0, "details.csv": 1, "raw.csv": 2}


def write_report(path, page, megabytes):
    """Repeats the sample's launches under new ids. Gives the number of launches."""
    lines = (DATA / f"three_kernels.{page}").read_text().splitlines(keepends=True)
    header, body = "".join(lines[: HEADER_LINES[page]]), "".join(lines[HEADER_LINES[page] :])
    copies = megabytes * 10**6 // len(body)
    with path.open("w") as report:
        report.write(header)
        for copy in range(1, copies + 1):
            report.write(re.sub(r'^"(\d)"', rf'"{copy}\1"', body, flags=re.MULTILINE))
    return copies * LAUNCHES


def import_seconds(user, page, megabytes):
    report, table = user.folder / page, user.folder / "table.csv"
    launches = write_report(report, page, megabytes)
    best = min(bench.seconds(user, "profile", "--import", report, "-o", table) for _ in range(5))
    assert len(table.read_text().splitlines()) == launches + 1
    report.unlink()
    return best


def growth():
    """Importing a 100 MB report takes at most 12 times as long as a 10 MB one."""
    with bench.temporary(rig.Kfleet) as user:
        for page in HEADER_LINES:
            small, large = (import_seconds(user, page, size) for size in (10, 100))
            bench.verdict(
                large <= 12 * small,
                f"{page}: {small:.3f} s and {large:.3f} s, {large / small:.1f} times",
            )


if __name__ == "__main__":
    bench.main(growth)
