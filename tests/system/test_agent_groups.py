"""The agent offers a worker the traces that follow, and blames none for another's doing."""

import json

import pytest

# The stand-in worker notes each question as: its size, its followers' sizes, whether afresh.
MEASURE = """
size = question["trace"]["inputs"][0]["shape"][0]
followers = [each["trace"]["inputs"][0]["shape"][0] for each in question["followers"]]
with (FOLDER / "asked").open("a") as asked:
    print(json.dumps([size, followers, question["afresh"]]), file=asked)
while size == 1 and not (FOLDER / "gate").exists():
    importlib.import_module("time").sleep(0.01)
reply["invites"] = True
reply["result"]["duration_us"] = size
"""


def sweep(agent, sizes, also="", expression=lambda size: "X + 1", **options):
    """Gives the reports and the questions. The first job waits until all are queued."""
    (agent.folder / "measure.py").write_text(MEASURE + also)
    agent.start("0")
    tokens = []
    for size in sizes:
        inputs = [{"name": "X", "shape": [size], "dtype": "float16"}]
        request = {"expression": expression(size), "inputs": inputs}
        tokens.append(agent.assign("trace", request, **options))
    agent.sync()
    (agent.folder / "gate").touch()
    reports = [agent.report(token) for token in tokens]
    return reports, [json.loads(line) for line in (agent.folder / "asked").read_text().splitlines()]


def test_like_traces_are_offered_once_in_groups_of_16(agent):
    sizes = range(1, 41)
    reports, asked = sweep(
        agent, sizes, "reply['share_ms'] = 2.5", lambda size: f"X + {int(size % 10 == 0)}"
    )
    assert [report["duration_us"] for report in reports] == list(sizes)
    assert {report["elapsed_ms"] for report in reports} == {2.5}
    assert {size: followers for size, followers, _ in asked if followers} == {
        2: [*range(3, 10), *range(11, 19)],
        10: [20, 30, 40],
        19: [*range(21, 30), *range(31, 37)],
        37: [38, 39],
    }


@pytest.mark.parametrize("also", ["reply['invites'] = False", "print('a warning')"])
def test_none_are_offered_to_a_worker_that_declines_or_prints(agent, also):
    _, asked = sweep(agent, range(1, 5), also)
    assert asked == [[size, [], False] for size in range(1, 5)]


@pytest.mark.parametrize(
    ("upset", "status", "output"),
    [
        ("os._exit(1)", "crashed", b""),
        ("importlib.import_module('time').sleep(60)", "timeout", b""),
        ("reply.update(status='error', error='no')", "error", b""),
        ("reply.update(retire=True)", "ok", b""),
        ("print('mine')", "ok", b"mine\n"),
    ],
)
def test_what_one_of_a_group_does_is_put_down_to_it_alone(agent, upset, status, output):
    reports, asked = sweep(agent, range(1, 5), f"if 3 in (size, *followers): {upset}", timeout_s=1.5)
    found = [(report.get("status", "ok"), report.get("output", b"")) for report in reports]
    assert found == [("ok", b""), ("ok", b""), (status, output), ("ok", b"")]
    assert asked[1:] == [[2, [3, 4], False], [2, [], True], [3, [], False], [4, [], False]]
