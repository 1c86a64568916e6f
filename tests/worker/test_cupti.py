"""Reading a buffer of activity records, laid out as CUPTI's header says."""

import ctypes
import random
import struct
from types import SimpleNamespace

import pytest

pytest.importorskip("torch")

from kfleet_worker.errors import MeasurementError  # noqa: E402
from kfleet_worker.timing import cupti  # noqa: E402
from kfleet_worker.timing.records import Launch  # noqa: E402

MEMSET, OVERHEAD, KERNEL = 2, 17, 10
NAMES = [ctypes.create_string_buffer(name) for name in (b"gemm", b"_Z4tinyPf")]
EPOCH_NS = 1_700_000_000 * 10**9


def record(kind, size, start, end, index):
    data = bytearray(struct.pack("=I", kind).ljust(size, b"\n"))
    struct.pack_into("=QQ", data, 16, start, end)
    if kind == KERNEL:
        struct.pack_into("=H", data, 6, 32 + index)
        struct.pack_into("=I8i", data, 48, 7, index, 2, 3, 4, 5, 6, 100, 28)
        struct.pack_into("=Q", data, 104, ctypes.addressof(NAMES[index % 2]))
    else:
        struct.pack_into("=I", data, 40, 9)
    return data


def read(records):
    def next_record(address, used, reference):
        at = reference._obj
        at.value = at.value + sizes[at.value - address.value] if at.value else address.value
        return at.value >= address.value + used.value

    sizes, data = {}, b""
    for each in records:
        sizes[len(data)] = len(each)
        data += each
    library = SimpleNamespace(
        cuptiActivityGetNextRecord=next_record,
        cuptiActivityFlushAll=lambda _: 0,
        cuptiActivityGetNumDroppedRecords=lambda *_: 0,
    )
    recorder, address = cupti.CuptiRecorder(library), [0]
    recorder._give_buffer(address, [0], [0])
    ctypes.memmove(address[0], data, len(data))
    recorder._take_back(0, 0, address[0], 0, len(data))
    launches = sorted(recorder.stop())
    return [each._replace(start_us=each.start_us - launches[0].start_us) for each in launches]


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_records_is_read_whole(seed):
    draw = random.Random(seed)
    sizes = {KERNEL: draw.choice([208, 216]), MEMSET: 88, OVERHEAD: 48}
    kinds = [MEMSET if seed % 2 else KERNEL, *draw.choices(list(sizes), [6, 1, 1], k=2 * seed)]
    records, expected = [], []
    for at, kind in enumerate(kinds):
        start = EPOCH_NS + 5000 * at
        records.append(record(kind, sizes[kind], start, start + 1500, at))
        if kind == KERNEL:
            name = ("gemm", "tiny(float*)")[at % 2]
            expected.append(Launch(5.0 * at, 1.5, name, 7, (at, 2, 3), (4, 5, 6), 32 + at, 128))
        elif kind == MEMSET:
            expected.append(Launch(5.0 * at, 1.5, "Memset (Device)", 9))
    assert read(records) == expected


@pytest.mark.parametrize("times", [(0, 0), (EPOCH_NS, 0)])
def test_a_launch_without_a_time_is_an_error(times):
    good = record(KERNEL, 216, EPOCH_NS, EPOCH_NS + 1, 0)
    with pytest.raises(MeasurementError, match="no time"):
        read([good, good, record(KERNEL, 216, *times, 0), good])
