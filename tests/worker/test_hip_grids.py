"""A trace counts a grid in blocks, as a profile does, whichever HIP call launched the kernel."""

from kfleet_worker.timing import records


def launched_by(call, number, grid):
    args = {"correlation": number, "grid": grid, "block": [256, 1, 1]}
    event = {"ph": "X", "ts": 10 * number, "dur": 2, "args": args}
    return [{**event, "cat": "kernel", "name": "k"}, {**event, "cat": "cuda_runtime", "name": call}]


def test_work_items_become_blocks():
    events = [
        *launched_by("hipExtModuleLaunchKernel", 1, [73728, 2, 1]),
        *launched_by("hipExtModuleLaunchKernel", 2, [300, 1, 1]),
        *launched_by("hipModuleLaunchKernel", 3, [512, 8, 1]),
        *launched_by("hipLaunchKernel", 4, [256, 1, 1]),
    ]
    grids = [launch.grid for launch in records.from_chrome_trace(events)]
    assert grids == [[288, 2, 1], [2, 1, 1], [512, 8, 1], [256, 1, 1]]
