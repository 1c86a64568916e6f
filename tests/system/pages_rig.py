"""A fleet with results of every kind, for the tests of the report and the status page."""

import yaml
from ck_rig import MM, Build
from http_rig import Site
from rig import PYTHONS
from test_profile import CALL, Lab

MARKUP = "</script><!--<img src=x onerror=alert(1)>&amp;\"'"
SQUARE = {"shapes": {"X": ["N", "N"]}, "dtype": "float32"}
BIASED = {"trace": "X + 1", "dtype": "float32"}
JOBS = [
    {"name": MARKUP, "trace": "X @ X if N < 32 else X + X", **SQUARE, "axes": {"N": "8..64x2"}},
    # Two entries that only a fixed size tells apart.
    {"name": "widths", **BIASED, "shapes": {"X": ["M", 64]}, "axes": {"M": [1, 2]}, "weight": 3},
    {"name": "widths", **BIASED, "shapes": {"X": ["M", 128]}, "axes": {"M": [3, 4]}},
    {"name": "view", "trace": "X.t()", **SQUARE, "axes": {"N": 4}},
    {"name": "broken", "trace": f"getattr(X, {MARKUP!r})", **SQUARE, "axes": {"N": 4}},
]
OLD = ("--on", "cpu,stack=old")


def lab_with_results(folder, nvml):
    made = Lab(folder, nvml)
    made.site, made.build = Site(), Build(made.folder / "ck")
    stacks = {"old": {"python": PYTHONS[1]}, "new": {"python": PYTHONS[2]}}
    stacks["old"]["ck_build_dir"] = str(made.build.folder)
    targets = {"cpu": {"stacks": stacks}, "gpu": {"stacks": {"s": made.stack}}}
    try:
        made.up(targets=targets, http=made.site.address)
        for name, env in ("cpu", {"CUDA_VISIBLE_DEVICES": ""}), ("gpu", made.gpu):
            made.key(f"{name}-1", "agent", "--target", name)
            made.start_agent(f"{name}-1", env=env)
        sweep = {"name": MARKUP, "targets": ["cpu,stack=new", "cpu,stack=old"], "jobs": JOBS}
        (made.folder / "sweep.yaml").write_text(yaml.safe_dump(sweep))
        made.id = made.json("sweep", "sweep.yaml", status=None)[0]["batch"]
        made.records = made.json("results", made.id)
        made.profile = made.one("profile", *CALL, "--on", "gpu")
        made.ck = made.json("ck", *MM, "--shapes_csv", made.build.shapes([64, 128]), "--on", "cpu")
        yield made
    finally:
        made.close()


def cut_off(page):
    """What cannot be read at 390 px without scrolling sideways."""
    page.look(390, 800)
    page.settle()
    outside = """(box => box.width && (box.left < 0 || box.right > 390) ? e.textContent : null)
        (e.getBoundingClientRect())"""
    found = page.each("th, td, td *, label, .tile, .legend li, .chart text, dialog dd", outside)
    assert found and page.run("document.documentElement.scrollWidth") == 390
    page.look()
    return [text for text in found if text is not None]
