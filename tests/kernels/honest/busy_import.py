"""Does at import what scripts and libraries often do."""

import sys
import threading

import torch

print('{"status": "loading"}')
print("a warning", file=sys.stderr)
threading.Thread(target=threading.Event().wait, daemon=True).start()
if hasattr(torch, "set_default_device"):  # PyTorch 1.13 lacks it
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")


def add_one(x):
    print("called")
    return x + torch.ones(x.shape[-1])
