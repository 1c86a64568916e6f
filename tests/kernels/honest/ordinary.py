"""Runs an expression from a user's module, so that both sides of a check launch the same work."""

import functools

import torch
import torch.nn.functional as F


@functools.lru_cache(None)
def _function(text, names):
    return eval(f"lambda {', '.join(names)}: {text}", {"torch": torch, "F": F})


def run(text, **inputs):
    return _function(text, tuple(inputs))(**inputs)
