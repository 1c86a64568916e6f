"""Records traces of small models, forward and backward: record_models.py FOLDER."""

import json
import sys
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F


def transformer():
    embedding, head = nn.Embedding(50, 32), nn.Linear(32, 50)
    layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, activation="gelu", batch_first=True)
    tokens = torch.randint(50, (2, 8))
    return lambda: F.cross_entropy(head(layer(embedding(tokens))).flatten(0, 1), tokens.flatten())


def convnet():
    net = nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.Conv2d(8, 8, 3, padding=1, groups=4, bias=False),
        nn.MaxPool2d(2),
        nn.Dropout(0.25),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 5),
    )
    images = torch.randn(2, 3, 32, 32).contiguous(memory_format=torch.channels_last)
    labels = torch.tensor([1, 4])
    return lambda: F.cross_entropy(net(images), labels)


def as_kineto_would(event):
    return {
        "ph": "X",
        "cat": "cpu_op",
        "name": event.name(),
        "pid": 1,
        "tid": event.start_thread_id(),
        "ts": event.start_us(),
        "dur": event.duration_us(),
        "args": {"Input Dims": event.shapes(), "Input type": event.dtypes()},
    }


def record(step, path):
    step().backward()
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        step().backward()
    profile.export_chrome_trace(str(path))
    if not torch.autograd.kineto_available():
        # Debian's 1.13 records shapes but exports none, so its events are written out here.
        path.rename(path.with_suffix(".legacy"))
        events = [as_kineto_would(event) for event in profile.kineto_results.events()]
        path.write_text(json.dumps({"traceEvents": events}))


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    for model in (transformer, convnet):
        record(model(), Path(sys.argv[1], f"{model.__name__}.json"))
    with torch.autograd.profiler.profile() as shapeless:
        torch.ones(4).sum()
    shapeless.export_chrome_trace(str(Path(sys.argv[1], "shapeless.json")))
