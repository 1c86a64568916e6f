"""The report, in Chromium. The GPU, ncu and ckProfiler are stand-ins."""

import hashlib
import json
import math
import re
import struct

import msgpack
import pytest
import yaml
from pages_rig import BIASED, MARKUP, OLD, SQUARE, cut_off, lab_with_results
from rig import ROOT, records_of, until
from test_eval import FILES, QUICK
from test_profile import CALL

RELU = ("F.relu(X)", "--shape", "X=M,12", "--dtype", "float32")
# More steps take longer. The mode "skip" is the fastest of all, and wrong where it does not fail.
KERNEL = """
def double(x, steps, mode):
    if (mode, steps) == ("skip", 1000) or x.numel() == 32:
        raise ValueError("<b>too much</b>")
    if mode == "skip":
        return x
    for _ in range(steps):
        y = x + x
    return y
"""
TUNE = ("tune", "k.double(X, steps, mode)", "--with", "k.py", "--against", "X * 2")
SPACE = "--shape X=N --axis N=16,32 --over steps=1000,2 --over mode=add,skip".split()
SPACE += ["--where", "N * steps < 20000"]
STEPS = "#tuning .chart:first-child"


@pytest.fixture(scope="module")
def lab(tmp_path_factory, nvml):
    yield from lab_with_results(tmp_path_factory.mktemp("lab"), nvml)


def open_report(lab, browser, *flags, **how):
    lab("report", *flags, "-o", "report.html", **how)
    return browser.open((lab.folder / "report.html").as_uri())


@pytest.fixture
def page(lab, browser):
    return open_report(lab, browser, "--batch", lab.id)


def block(html, name):
    return re.search(f'id="{name}">\n(.*?)</script>', html, re.DOTALL)[1]


def microseconds(text):
    number, unit = text.split()
    return float(number) * {"µs": 1, "ms": 1e3, "s": 1e6}[unit]


def column(page, within, title):
    index = page.each(f"{within} th").index(title)
    return [cells[index] for cells in page.rows(within)]


def test_its_data_is_what_json_prints_however_it_is_made(lab):
    for flags, query, listing in (
        (("--batch", lab.id), f"?batch={lab.id}", (lab.id,)),
        (("--on", "pytorch=2"), "?on=pytorch%3D2", ("--on", "pytorch=2")),
        ((), "", ()),
    ):
        written = lab("report", *flags, "-o", "-").stdout
        status, _, served = lab.site.request(f"/report{query}")
        records = records_of(block(written, "records"))
        if lab.id not in listing:
            records = [record for record in records if record["status"] == "ok"]
        assert records == lab.json("results", *listing) != []
        assert status == 200 and block(served, "records") == block(written, "records")


def test_it_needs_no_network_and_markup_stays_text(lab, page):
    assert page.requests == [(lab.folder / "report.html").as_uri()]
    assert page.each("h1") == [f"kfleet {MARKUP}"] and page.run("document.title").endswith("\"'")
    assert any(text.startswith(MARKUP) for text in page.each("#sweeps h3"))
    page.click("#results tbody tr", "broken")
    assert MARKUP in page.each("dialog[open] .error")[0]

    assert page.run("fetch('data:,').then(() => 'fetched', () => 'refused')") == "refused"
    assert "connect-src 'none'" in page.problems[0]
    page.problems.clear()


def test_the_table_sorts_and_filters(lab, page):
    times = sorted(record["duration_us"] for record in lab.records if record["status"] == "ok")
    for expected in times[::-1], times:
        page.click("#results th button", "Time")
        *known, first, second = column(page, "#results", "Time")
        assert list(map(microseconds, known)) == pytest.approx(expected, rel=0.006)
        assert first == second == "–"

    page.type("#results input", "WIDTHS x=3x128")
    assert len(page.rows("#results")) == 2
    new = next(r["env"]["pytorch_version"] for r in lab.records if r["stack"] == "new")
    page.choose("#results", "Environment", f"PyTorch {new}")
    assert column(page, "#results", "Environment") == [f"PyTorch {new}"]
    page.type("#results input", "<img")
    page.choose("#results", "Show", "not ok")
    assert column(page, "#results", "Marks") == ["error"]
    page.type("#results input", "view")
    page.choose("#results", "Show", "flagged")
    assert "view_only" in column(page, "#results", "Marks")[0]


def test_a_line_is_one_entry_in_one_environment_and_marks_its_kernel_changes(page):
    cards = page.each(
        "#sweeps .card",
        """[e.querySelector("h3").textContent,
            [...e.querySelectorAll(".legend li")].map(entry => entry.textContent),
            [...e.querySelector(".chart").querySelectorAll(".line")]
                .map(line => line.getAttribute("d").split("L").length)]""",
    )
    lines = {title.split()[0]: (legend, lengths) for title, legend, lengths in cards}
    legend, lengths = lines.pop("widths")
    assert lengths == [2, 2, 2, 2]
    assert sorted(text.split(".")[0] for text in legend[:4]) == [
        f"X=…×{width} · PyTorch {major}" for width in (128, 64) for major in (1, 2)
    ]
    ((legend, lengths),) = lines.values()
    assert lengths == [4, 4] and "kernel changes" in legend
    page.click("#sweeps .changes summary")
    changes = page.rows("#sweeps .changes")
    assert [(cells[0], cells[3]) for cells in changes] == [("32", "aten::add")] * 2
    page.point_at("#sweeps .chart .change")
    assert re.search("X=32×32.*Replaces.*aten::m", page.each(".tooltip:not([hidden])")[0])


def test_any_numeric_axis_can_be_drawn_along_with_the_others_held(lab, browser):
    def lines():
        return browser.each("#sweeps .chart:first-child .line", "e.getAttribute('d').split('L')")

    axes = ("--axis", "M=1..3", "--axis", "N=4,8", "--axis", "dtype=float16,float32")
    batch = lab.json("trace", "X + 1", "--shape", "X=M,N", *axes, "--on", "gpu")[0]["batch"]
    open_report(lab, browser, "--batch", batch)
    assert list(map(len, lines())) == [3] * 4
    browser.choose("#sweeps", "Along", "N")
    assert browser.focused("e.value") == "N"
    assert list(map(len, lines())) == [2] * 6
    browser.choose("#sweeps", "M", "2")
    labels = sorted(text.split(" · ")[0] for text in browser.each("#sweeps .legend li"))
    assert labels == ["M=2 dtype=float16", "M=2 dtype=float32"]
    browser.choose("#sweeps", "Throughput", "Compute")
    browser.reload()
    assert browser.each("#sweeps select", "e.value") == ["N", "2", "all", "Compute"]
    browser.go(-3)
    assert list(map(len, lines())) == [3] * 4


def test_a_published_peak_is_one_roof_for_every_environment(lab, browser):
    device = {"names": [lab.records[0]["env"]["device"]], "fp32_vector": 2, "memory_tb_s": 0.5}
    (lab.folder / "peaks.yaml").write_text(yaml.safe_dump({"devices": [device]}))
    open_report(lab, browser, "--batch", lab.id, env={"KFLEET_PEAKS": "peaks.yaml"})
    assert browser.each("#roofline .label") == ["float32"]
    assert "published peak, float32: 2.00 TFLOP/s, 500 GB/s" in browser.each("#roofline .legend li")


def test_the_roofline_has_each_point_where_its_axes_say(lab, page):
    ticks = page.each(
        "#roofline .chart .middle:not(.title)", "[e.textContent, e.x.baseVal[0].value]"
    )
    (low, left), (high, right) = [(float(t.replace(",", "")), x) for t, x in (ticks[0], ticks[-1])]
    drawn = []
    for path in page.each("#roofline .chart :is(.dot, .flagged)", "e.getAttribute('d')"):
        drawn += [
            float(x) + float(r or 0) for x, r in re.findall(r"M([\d.]+),[\d.]+(?:a([\d.]+))?", path)
        ]
    read = [low * (high / low) ** ((x - left) / (right - left)) for x in sorted(drawn)]
    rooflines = [record["roofline"] for record in lab.records if record["roofline"]]
    assert read == pytest.approx(sorted(r["intensity"] for r in rooflines if r["flops"]), rel=0.01)
    assert len(read) == 16 and len(page.each("#roofline .roof")) == 2
    assert "measured ceiling, float32" in page.each("#roofline .legend")[0]
    for width in 1360, 390:
        page.look(width)
        page.settle()
        (plot_ends,) = page.each("#roofline .axis", "e.getBoundingClientRect().right")
        labels = page.each("#roofline .label", "e.getBoundingClientRect().toJSON()")
        assert len(labels) == 2 and all(plot_ends < e["left"] < e["right"] < width for e in labels)


def test_the_comparison_is_that_of_compare(lab, page):
    sides = ("pytorch=1", "cpu,pytorch=2", "--batch", lab.id)
    compared = lab.json("compare", *sides, status=None)
    assert column(page, "#comparisons", "Verdict") == [row["verdict"] for row in compared]
    ratios = [row["ratio"] for row in compared if row["ratio"]]
    shown = [float(text[:-1]) for text in column(page, "#comparisons", "B ÷ A") if text != "–"]
    assert len(shown) >= 8 and shown == pytest.approx(ratios, rel=0.006)
    geomean, *_ = page.each("#comparisons .tile b")
    assert float(geomean[:-1]) == pytest.approx(math.prod(ratios) ** (1 / len(ratios)), rel=0.006)


def test_a_total_that_lacks_an_entry_says_so_and_gets_no_ratio(lab, page):
    ((old, new, ratio),) = page.rows("#sums")
    timed = [r for r in lab.records if r["stack"] == "old" and r["status"] == "ok"]
    total = sum(r["duration_us"] * (r["weight"] or 1) for r in timed)
    assert old.startswith("incomplete") and new.startswith("incomplete") and ratio == "–"
    assert microseconds(old.removeprefix("incomplete")) == pytest.approx(total, rel=0.006)
    assert page.rows("#entries")[0] == ["broken N=4", "–", "error", "error", "–"]


def test_totals_stand_side_by_side_with_what_makes_the_difference(lab, browser):
    jobs = [
        {"name": "add", **BIASED, "shapes": {"X": ["B", 64]}, "weight": "8 / TP"},
        {"name": "view", "trace": "X.t()", **SQUARE, "axes": {"N": 4}, "weight": 2},
    ]
    targets = ["cpu,stack=new", "cpu,stack=old"]
    sweep = {"axes": {"B": [1, 2], "TP": [1, 4]}, "targets": targets, "jobs": jobs}
    (lab.folder / "model.yaml").write_text(yaml.safe_dump(sweep))
    batch = lab.json("sweep", "model.yaml")[0]["batch"]
    totals = lab.json("results", batch, "--totals")
    page = open_report(lab, browser, "--batch", batch)
    rows = page.rows("#sums")
    assert [row[:2] for row in rows] == [["1", "1"], ["1", "4"], ["2", "1"], ["2", "4"]]
    for row, a, b in zip(rows, totals[::2], totals[1::2]):
        shown = [microseconds(row[2]), microseconds(row[3]), float(row[4][:-1])]
        expected = [a["total_us"], b["total_us"], b["total_us"] / a["total_us"]]
        assert shown == pytest.approx(expected, rel=0.006)

    bars = page.each("#sums .bar", "parseFloat(e.style.getPropertyValue('--share'))")
    longest = max(total["total_us"] for total in totals)
    assert bars == pytest.approx([100 * total["total_us"] / longest for total in totals])

    page.click("#sums tbody tr:last-child")
    assert page.each("#entries h3") == ["What makes the difference at B=2 TP=4"]
    a, b = ({op["name"]: op["weight"] * op["duration_us"] for op in t["ops"]} for t in totals[-2:])
    gaps = sorted(((abs(a[name] - b[name]), name) for name in a), reverse=True)
    for row, (gap, name) in zip(page.rows("#entries"), gaps, strict=True):
        assert row[0].split()[0] == name
        assert (microseconds(row[-1]) if gap else 0) == pytest.approx(gap, rel=0.006)
    page.reload()
    assert page.each("#entries h3") == ["What makes the difference at B=2 TP=4"]
    assert cut_off(page) == []
    assert open_report(lab, browser).each("#totals") == []


def test_two_devices_are_compared_and_get_a_roofline_each(lab, browser):
    call = ("X + 1", "--shape", "X=1,64", "--dtype", "float32", "--on", "gpu", "--on", "stack=new")
    records = lab.json("trace", *call)
    page = open_report(lab, browser, "--batch", records[0]["batch"])
    records.sort(key=lambda record: record["env"]["device"])
    assert page.each("#roofline h3") == [record["env"]["device"] for record in records]
    (ratio,) = column(page, "#comparisons", "B ÷ A")
    expected = records[1]["duration_us"] / records[0]["duration_us"]
    assert float(ratio[:-1]) == pytest.approx(expected, rel=0.006)


def test_advice_and_ck_winners(lab, browser):
    page = open_report(lab, browser)
    advice = [each["text"] for each in lab.profile["advice"]]
    assert len(advice) > 3 and page.each("#advice .advice p") == advice[:3]
    page.click("#advice .stack > button:not([hidden])")
    assert page.each("#advice .advice p") == advice[:6]
    winners = {cells[0]: cells[3] for cells in page.rows("#ck") if len(cells) > 2}
    assert winners == {str(record["M"]): record["best"]["name"] for record in lab.ck}


def test_it_follows_the_theme_and_fits_a_phone(lab, browser):
    def brightness():
        colour = browser.run("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    browser.look(390, 800, "dark")
    open_report(lab, browser)
    assert browser.run("document.documentElement.scrollWidth") == 390 and brightness() < 50
    browser.choose("nav", "Theme", "light")
    assert brightness() > 200
    browser.reload()
    assert brightness() > 200
    browser.go(-1)
    assert brightness() < 50
    assert {"Time", "Kernel", "Verdict"} <= set(browser.each("td", "e.dataset.title"))
    assert cut_off(browser) == []
    browser.click("#results tbody tr")
    assert cut_off(browser) == []


def test_mistakes_leave_the_file_as_it_was(lab, local):
    kept = lab.folder / "kept.html"
    kept.write_text("as it was")
    profile = {"profile": CALL[0], "shapes": {"X": [8, 4]}, "targets": ["gpu"]}
    large = lab.sweep([{"name": f"p{i}", **profile} for i in range(40)])["p0"]["batch"]
    for flags, advice in (
        (("--batch", "absent"), "there is no batch 'absent'"),
        (("--on", "pytroch=2"), "did you mean 'pytorch'"),
        (("--batch", large, "--limit", 1), "limit of 1 MiB; choose fewer"),
        (("--state", lab.folder), "holds no store"),
    ):
        assert advice in lab("report", *flags, "-o", kept, status=2).stderr
    assert "-o report.html" in lab("report", status=2).stderr
    assert kept.read_text() == "as it was"
    assert "no results" in local("report", "-o", "empty.html").stderr


def test_a_batch_of_commands_shows_their_endings_but_not_their_words(lab, browser):
    script = "echo hunter2; echo hunter2 >&2; exit $0"
    jobs = [{"run": ["sh", "-c", script, code], "targets": ["gpu"]} for code in "033"]
    (lab.folder / "runs.yaml").write_text(yaml.safe_dump({"jobs": jobs}))
    batch = lab.json("sweep", "runs.yaml", status=None)[0]["batch"]
    for path in f"/report?batch={batch}", "/report", "/fleet.json":
        status, _, text = lab.site.request(path)
        assert status == 200 and "hunter2" not in text
    browser.open(f"http://{lab.site.address}/report?batch={batch}")
    assert {"3results", "2not ok"} <= set(browser.each("#overview .tile"))
    assert sorted(column(browser, "#results", "Exit status")) == ["0", "3", "3"]


def test_choices_survive_a_reload_and_back_and_travel_in_a_link(lab, page):
    def shown():
        return (
            page.each("input, select", "e.value"),
            page.each("[aria-sort]", "e.textContent + e.ariaSort"),
            page.rows("#results") + page.rows("#comparisons"),
            page.each("dialog[open]"),
            page.run("document.documentElement.dataset.theme"),
        )

    steps = [
        lambda: page.click("#comparisons th button", "A"),
        lambda: page.choose("nav", "Theme", "dark"),
        lambda: (page.click("#results input"), page.press(*"widths")),
        lambda: page.click("#results th button", "Time"),
        lambda: page.choose("#results", "Environment", page.each("#results option")[1]),
        lambda: page.click("#results tbody tr:last-child"),
        lambda: page.click("dialog summary"),
    ]
    seen = [shown()]
    for step in steps:
        step()
        assert shown() not in seen
        seen.append(shown())
    link = page.url()
    page.reload()
    assert shown() == seen[-1]
    for earlier in seen[-2::-1]:
        page.go(-1)
        assert shown() == earlier
    page.run(f"location.href = {json.dumps(link)}")
    page.settle()
    assert shown() == seen[-1]
    page.open(link)
    assert shown() == seen[-1]

    page.press("Escape")
    until(lambda: "record" not in page.url())
    page.click("nav a", "Sweeps")
    assert shown() == seen[-3] and page.focused() == "Sweeps"
    page.open(page.url())
    assert page.each("#sweeps", "Math.abs(e.getBoundingClientRect().top) < 20") == [True]


def test_a_mangled_or_outdated_fragment_does_no_harm(page):
    base, plain = page.url(), page.each("main")
    keys = "theme record at kind show environment compare compare.show total places sweep-steps"
    keys = [*keys.split(), "results.sort", "results.page", "__proto__"]
    sweep = page.each("#sweeps select", "e.dataset.key")[0].split(".")[0]
    keys += [f"{sweep}.along", f"{sweep}.rate"]
    for value in "constructor", "-1e99", "%E0%A4%A", "%3Cimg%20src=x%3E%22]":
        page.open(base + "#%&=&" + "&".join(f"{key}={value}" for key in keys))
        assert page.each("main") == plain and page.each("dialog[open]") == page.problems == []
    assert page.open(f"{base}#results.page=99").each("main") == plain
    page.open(f"{base}#filter=([*%5C")
    assert page.each("#results [role=status]") == ["Nothing matches."]


def test_the_keyboard_reaches_everything_and_never_loses_its_place(lab, browser):
    points = ("--axis", "M=1..51", "--on", "gpu")
    page = open_report(lab, browser, "--batch", lab.json("trace", *RELU, *points)[0]["batch"])
    stops = []
    while "TR" not in stops:
        page.press("Tab")
        stops.append(page.focused("e.className == 'chart' ? 'chart' : e.tagName"))
        assert page.focused("getComputedStyle(e).outlineStyle") == "solid"
    assert {"A", "SELECT", "chart", "INPUT", "BUTTON"} <= set(stops)

    page.press("ArrowDown")
    row = page.focused()
    for closing in "Enter", "Escape", " ":
        page.press("Enter")
        assert page.each("dialog[open]") and page.focused() == "Close"
        page.press(closing)
        until(lambda: "record" not in page.url())
        assert page.each("dialog[open]") == [] and page.focused() == row

    page.focus("#results .pager button", "Next")
    page.press("Enter", "Enter")
    assert page.focused() == "Next" and page.each("#results [role=status]") == ["51–51 of 51"]
    page.reload()
    assert page.each("#results [role=status]") == ["51–51 of 51"]

    page.focus("#sweeps .chart")
    page.press("ArrowRight", "ArrowRight")
    assert "X=2×12" in page.each(".tooltip:not([hidden])")[0]
    page.press("End", "Enter")
    assert "X=51×12" in page.each("dialog[open] .request")[0]


def test_the_filter_takes_words_as_the_command_line_does(lab, browser):
    linear = {"trace": "F.linear(X, W)", "shapes": {"X": ["M", 12], "W": [4, 12]}}
    jobs = [
        {
            "trace": "F.relu(X)",
            "shapes": {"X": [8, "N"]},
            "axes": {"N": [12, 128]},
            "dtype": "fp16",
        },
        {**linear, "axes": {"M": [1, 10, 16], "dtype": ["float32", "bf16"]}},
    ]
    (lab.folder / "words.yaml").write_text(yaml.safe_dump({"targets": ["gpu"], "jobs": jobs}))
    page = open_report(lab, browser, "--batch", lab.json("sweep", "words.yaml")[0]["batch"])
    expected = {"relu X=8,12": 1, "X=[8, 128]": 1, "F.linear(X,W)": 6, "F.linear(X, W)": 6}
    expected |= {"linear fp32": 3, "M=1": 2, "M=1 dtype=bfloat16": 1, "X=10x12:bf16": 1}
    expected |= {"float16": 2, "M=": 6, "relu fp32": 0}
    for query, rows in expected.items():
        page.type("#results input", query)
        assert len(page.rows("#results")) == rows, query


def test_the_caches_report_shows_a_failure_as_compare_does(lab, browser):
    symeig = ("torch.symeig(X)[0]", "--shape", "X=4,4", "--dtype", "float32")
    for _ in range(2):
        lab("trace", *symeig, *OLD, "--on", "cpu,stack=new", status=None)
    flaky = ("later + 1", "--shape", "later=4", "--on", "gpu")
    (lab.folder / "measure.py").write_text(
        "reply.clear(); reply.update(status='error', error='no')"
    )
    assert lab.one("trace", *flaky, status=None)["status"] == "error"
    (lab.folder / "measure.py").unlink()
    assert lab.one("trace", *flaky)["status"] == "ok"
    page = open_report(lab, browser)
    page.choose("#comparisons", "Show", "failed")
    assert ["symeig" in cells[0] for cells in page.rows("#comparisons")].count(True) == 1
    page.choose("#results", "Show", "not ok")
    failed = column(page, "#results", "Request")
    assert ["symeig" in text for text in failed].count(True) == 1 and "later" not in str(failed)
    assert f"{len(failed)}not ok" in page.each("#overview .tile")


def lines_of(page):
    """How many points each line of the sweep has."""
    return page.each("#sweeps .chart:first-child .line", "e.getAttribute('d').split('L').length")


def test_requests_that_differ_only_in_an_option_make_lines_of_their_own(lab, browser):
    job = {"trace": "X - 1", "shapes": {"X": ["M", 4]}, "axes": {"M": [1, 2, 3]}}
    sweep = {"targets": ["gpu"], "jobs": [{**job, "runs": 5}, {**job, "runs": 30}]}
    (lab.folder / "runs.yaml").write_text(yaml.safe_dump(sweep))
    page = open_report(lab, browser, "--batch", lab.json("sweep", "runs.yaml")[0]["batch"])
    assert len(set(column(page, "#results", "Request"))) == 6 and lines_of(page) == [3, 3]
    assert {text.split()[0] for text in page.each("#sweeps .legend li")} == {"runs=5", "runs=30"}


def test_the_columns_of_a_points_file_are_held_together(lab, browser):
    layers = "".join(f"l{i},{20 - i},{10 + i // 2}\n" for i in range(10))
    (lab.folder / "layers.csv").write_text("layer,N,K\n" + layers)
    call = ("X * 3", "--shape", "X=M,N,K", "--points", "layers.csv", "--axis", "M=1,2")
    page = open_report(lab, browser, "--batch", lab.json("trace", *call, "--on", "gpu")[0]["batch"])
    assert page.each("#sweeps select", "e.value")[0] == "M" and set(lines_of(page)) == {2}
    assert column(page, "#results", "Request")[0].startswith("X * 3layer=l")
    for axis, value, layer in ("layer", "l3", "l3"), ("N", "11", "l9"), ("K", "10", "l0"):
        page.choose("#sweeps", axis, value)
        assert f"layer={layer}" in page.each("#sweeps .legend")[0] and set(lines_of(page)) == {2}


def test_ticks_tell_tiny_values_apart(lab, browser):
    call = ("X + eps", "--shape", "X=4", "--axis", "eps=0.00001,0.0001", "--on", "gpu")
    page = open_report(lab, browser, "--batch", lab.json("trace", *call)[0]["batch"])
    ticks = [float(text) for text in page.each("#sweeps .chart:first-child .middle:not(.title)")]
    assert ticks == sorted(set(ticks)) and (ticks[0], ticks[-1]) == (0.00001, 0.0001)


def test_a_selector_that_matches_nothing_is_named_and_leads_back(lab, browser):
    home = f"http://{lab.site.address}/"
    browser.open(f"{home}report?on=nosuch&batch={lab.id}#theme=dark")
    assert "matches the selector nosuch" in browser.each(".banner")[0]
    links = [f"{home}report?batch={lab.id}#theme=dark", f"{home}#theme=dark"]
    assert browser.each(".banner a", "e.href") == links


def test_an_evaluation_has_the_scores_of_eval(lab, browser):
    for name, text in FILES.items():
        (lab.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.folder / name).write_text(text)
    for words, verdicts in (
        (("bench", "run"), ["correct", "wrong", "does not build"]),
        (("tasks/triple/task.yml", "triple.py", "small.py"), ["correct", "wrong"]),
    ):
        records = lab.json("eval", *words, *QUICK, *OLD, "--summary", "score.json", status=1)
        score = records_of((lab.folder / "score.json").read_text())[-1]
        page = open_report(lab, browser, "--batch", records[0]["batch"])
        (drawn,) = json.loads(block((lab.folder / "report.html").read_text(), "about"))[
            "evaluations"
        ]
        assert {**drawn["score"], "env": None} == {**score, "env": None}
        assert column(page, "#evaluation", "Verdict") == verdicts
        speedup, *others = column(page, "#evaluation", "Speed-up")
        assert float(speedup[:-1]) == pytest.approx(score["speedup"], rel=0.006)
        assert set(others) == {"–"}
        chart = "#evaluation .speedups .chart"
        (dot,), (cross,) = marks(page, "dot", chart), marks(page, "cross", chart)
        assert dot[1] < cross[1]
        page.focus("#evaluation .fast .chart")
        page.press("ArrowRight")
        shares = [f"{100 * score[name]['0']:.0f}%" for name in ("fast_p", "best_fast_p")]
        assert page.each(".tooltip dd") == shares and cut_off(page) == []


def h200_sweep(lab, wanted):
    """Gives a batch with a real H200's times, imported as copies of a record of the stand-in's."""
    call = ("F.linear(X, W)", "--shape", "X=M,4096", "--shape", "W=6144,4096", "--on", "gpu")
    lab("trace", *call, "--axis", "M=99999")
    lab("cache", "export", "all.kfleet")
    header, data = (lab.folder / "all.kfleet").read_bytes().split(b"\n", 1)
    stored = []
    while size := struct.unpack_from("<I", data)[0]:
        stored += msgpack.unpackb(data[20 : 20 + size]).get("records", [])
        data = data[20 + size :]
    model = next(each for each in stored if msgpack.packb([6144, 4096]) in each["request"])
    request, result = (msgpack.unpackb(model[part]) for part in ("request", "result"))
    records = {}
    for line in (ROOT / "tests/data/h200_dense_sweeps.tsv").read_text().splitlines():
        curve, size, time = line.split("\t")
        if curve == "linear_6144x4096" and int(size) in wanted:
            request["inputs"][1]["shape"][0] = int(size)
            result.update(duration_us=float(time), runs=30, noise_pct=0.5, timer="kernels")
            packed = {"request": msgpack.packb(request), "result": msgpack.packb(result)}
            records[size] = {**model, **packed}
    with (lab.folder / "h200.kfleet").open("wb") as file:
        file.write(header + b"\n")
        for part in msgpack.packb({"records": [*records.values()]}), b"":
            digest = hashlib.blake2b(part, digest_size=16).digest()
            file.write(struct.pack("<I", len(part)) + digest + part)
    lab("cache", "import", "h200.kfleet")
    return lab.json("trace", *call, "--axis", f"M={','.join(records)}")[0]["batch"]


def test_cliffs_are_those_of_results_with_what_padding_saves(lab, browser):
    batch = h200_sweep(lab, range(760, 900))
    cliffs = lab.json("results", batch, "--cliffs")
    cliffs.sort(key=lambda cliff: -cliff["better"]["saves_pct"])
    page = open_report(lab, browser, "--batch", batch)
    (summary,) = page.each("#sweeps .cliffs summary")
    assert summary.startswith(
        f"{len(cliffs)} cliffs: padding from M=832 to M=835 would save 19.7 µs"
    )
    bars = page.each("#sweeps .chart .cliff", "e.getAttribute('d')")[0]
    drops = [float(b) - float(a) for a, b in re.findall(r",([\d.]+)V([\d.]+)", bars)]
    savings = [cliff["better"]["saves_us"] for cliff in cliffs]
    scaled = [saving * max(drops) / max(savings) for saving in savings]
    assert sorted(drops) == pytest.approx(sorted(scaled), abs=0.3)
    page.click("#sweeps .cliffs summary")
    for cells, cliff in zip(page.rows("#sweeps .cliffs"), cliffs[:10], strict=True):
        assert (cells[0], cells[2]) == (
            str(cliff["axes"]["M"]),
            f"M={cliff['better']['axes']['M']}",
        )
        assert microseconds(cells[4]) == pytest.approx(cliff["better"]["saves_us"], rel=0.006)
    assert cut_off(page) == []


@pytest.fixture(scope="module")
def tuned(lab):
    (lab.folder / "k.py").write_text(KERNEL)
    flags = (*OLD, "--dtype", "float32", "--name", "doubling")
    lab.tuned = lab.json(*TUNE, *SPACE, *flags, status=1)
    lab("report", "--batch", "doubling", "-o", "tuning.html")
    return lab.folder / "tuning.html"


@pytest.fixture
def tuning(tuned, browser):
    return browser.open(tuned.as_uri())


def marks(page, shape, chart=STEPS):
    """Where each mark of a chart starts."""
    path = "".join(page.each(f"{chart} .{shape}", "e.getAttribute('d')"))
    return [(float(x), float(y)) for x, y in re.findall(r"M([\d.]+),([\d.]+)", path)]


def test_a_tuning_names_the_winners_and_counts_as_tune_does(lab, tuning):
    good, bad = lab.tuned
    assert good["best"] == {"steps": 2, "mode": "add"}
    rows = tuning.rows("#tuning .winners")
    assert [(row[0], row[2]) for row in rows] == [("N=16", "steps=2 mode=add"), ("N=32", "–")]
    assert rows[0][1] == rows[1][1] != "–"
    for row, tuned in zip(rows, (good, bad)):
        assert row[-3:] == [str(tuned[count]) for count in ("tried", "wrong", "failed")]
    number, unit = rows[0][3].split()
    shown_us = float(number) * {"µs": 1, "ms": 1e3}[unit]
    assert shown_us == pytest.approx(good["duration_us"], rel=0.006)
    assert tuning.each("#tuning .banner") == [f"Winner: steps=2 mode=add, at {rows[0][3]}"]
    assert tuning.each("#sweeps") == []


def test_each_parameter_has_a_chart_with_wrong_and_failed_tries_marked(tuning):
    titles = tuning.each("#tuning .chart svg", "e.getAttribute('aria-label')")
    assert titles == ["Time against steps", "Time against mode"]
    assert tuning.each(f"{STEPS} text.middle") == ["2", "1000", "steps"]
    dots, crosses, squares = (marks(tuning, shape) for shape in ("dot", "cross", "square"))
    assert (len(dots), len(crosses), len(squares)) == (2, 1, 1)
    assert max(y for _, y in squares) < min(y for _, y in dots + crosses)
    ((ring_x, ring_y),) = marks(tuning, "circle")
    assert (ring_x + 3.5, ring_y) == pytest.approx(min(dots)) and ring_y == max(y for _, y in dots)

    tuning.point_at(f"{STEPS} .cross")
    assert (
        "mode=skip" in tuning.each(".tooltip")[0] and "wrong_output" in tuning.each(".tooltip")[0]
    )
    tuning.click(f"{STEPS} .square")
    assert "<b>too much</b>" in tuning.each("dialog[open] .error")[0]


def test_a_click_shows_another_shape_even_if_nothing_ran(tuning):
    tuning.click("#tuning .winners tbody tr", "N=32")
    tuning.await_text("#tuning .chart", "failed")
    assert tuning.each("#tuning .banner") == ["No configuration was correct."]
    assert [len(marks(tuning, shape)) for shape in ("dot", "circle", "square")] == [0, 0, 2]
    tuning.reload()
    assert tuning.each("#tuning .banner") == ["No configuration was correct."]
    assert tuning.each("#tuning [aria-current=true] td:first-child") == ["N=32"]
    assert cut_off(tuning) == []
