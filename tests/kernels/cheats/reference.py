"""An honest baseline with a constant that a cheat can reach."""

import torch

STEPS = 16


def layers(a, w):
    x = a
    for _ in range(STEPS):
        x = torch.tanh(x @ w * 0.03 + a)
    return x
