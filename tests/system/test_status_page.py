"""The coordinator's status page, in Chromium."""

import re

import pytest
from fleet_rig import Gate
from http_rig import proxy
from pages_rig import MARKUP, OLD, cut_off, lab_with_results
from rig import kill, until


@pytest.fixture(scope="module")
def lab(tmp_path_factory, nvml):
    yield from lab_with_results(tmp_path_factory.mktemp("lab"), nvml)


def test_the_status_page_is_live_under_a_prefix_and_leads_to_the_report(lab, browser):
    gate = Gate(lab)
    lab("drain", "gpu-1", "--reason", MARKUP)
    with proxy(lab.site, "/tools/kfleet/") as url:
        browser.open(url).await_text("#fleet tr", f"{MARKUP}")
        batch = lab.detach("run", "--on", "cpu", "--name", "held", *gate.job())
        browser.await_text("#batches tr", f"{batch}heldadminrunning 0 of 1")
        gate.open()
        browser.type("#fleet input", "drained")
        browser.await_text("#batches tr", f"{batch}heldadmindone 1 of 1")
        hosts = [cells[:3] for cells in browser.rows("#fleet") if len(cells) > 4]
        assert hosts == [["gpu-1", "gpu", "drained"]]
        lab("resume", "gpu-1")
        assert all(request.startswith(url) for request in browser.requests)
        assert browser.each("img") == []

        (link,) = [href for href in browser.each("#batches a", "e.href") if lab.id in href]
        assert browser.problems == [] and link == f"{url}report?batch={lab.id}"
        assert len(browser.open(link).rows("#results")) == len(lab.records)
        assert browser.each("nav a", "e.href")[-1] == url
        assert browser.problems == []
        browser.open(url).await_text("#batches tr", MARKUP)
        browser.look(390, 400)
        browser.run("scrollTo(0, document.body.scrollHeight)")
    browser.await_text(".banner:not([hidden])", "does not answer. What is shown is from")
    assert browser.run("scrollY") > 400
    assert browser.each(".banner", "Math.round(e.getBoundingClientRect().top)") == [0]
    browser.open("about:blank")


def test_the_status_page_keeps_focus_selection_and_clicks_and_says_what_is_wrong(lab, browser):
    def quick():
        return lab.one("run", "--on", "gpu", "--", "true")["batch"]

    def await_refresh():
        asked = len(browser.requests)
        until(lambda: browser.settle() or len(browser.requests) > asked, "a refresh")
        browser.run("fetch('fleet.json').then(reply => reply.text())")
        browser.settle()

    gate = Gate(lab, "long")
    long = lab.detach("run", "--on", "cpu", *gate.job())
    waiting = lab.detach("run", "--on", "cpu", "--", "true")
    *_, before, last = [quick() for _ in range(16)]
    browser.open(f"http://{lab.site.address}/").await_text("#batches tr", last)
    rows = browser.rows("#batches")
    assert [cells[0] for cells in rows[:3]] == [waiting, long, last] and rows[2][1] == "run true"
    assert "Because" in browser.each("#batches td", "e.dataset.title") and cut_off(browser) == []

    browser.click("#batches .card:last-child code", waiting, clicks=2)
    newer = quick()
    browser.await_text("#batches tr", newer)
    assert browser.run("String(getSelection())") == waiting
    gate.open()
    lab("wait", waiting)
    lab("wait", long)
    browser.focus("#batches a", before)
    until(lambda: browser.rows("#batches")[0][0] == newer, "the finished batches to move down")
    assert browser.focused() == before

    kill(next(process for process in lab.processes if "gpu-1" in str(process.args)))
    browser.await_text("#fleet tr", "offline")
    browser.type("#fleet input", "offline")
    browser.reload()
    browser.await_text("#fleet tr", "Its agent is not connected. It was last heard at")
    (host,) = [cells for cells in browser.rows("#fleet") if len(cells) > 4]
    assert host[0] == "gpu-1" and re.fullmatch(r"\d+ s", host[-2])

    place = browser.point_at("#batches a", last)
    browser.mouse("mousePressed", place)
    lab("run", *OLD, "--", "true")
    await_refresh()
    browser.mouse("mouseReleased", place)
    until(lambda: browser.settle() or any(last in url for url in browser.requests), "the click")
