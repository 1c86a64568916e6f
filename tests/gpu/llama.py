"""Traces two layers of Llama 3 8B on 2 x 1024 tokens: llama.py DEVICE TRACE.json...

It makes the same calls as the model behind tests/data/traces/llama3_8b_2layers_prefill.json.gz.
"""

from __future__ import annotations

import contextlib
import sys
import time

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

LAYERS, HIDDEN, MLP, HEADS, KV_HEADS, VOCABULARY = 2, 4096, 14336, 32, 8, 128256
BATCH, TOKENS, HEAD = 2, 1024, 128


def linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False, dtype=torch.bfloat16)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return x * cos + torch.cat((-x[..., HEAD // 2 :], x[..., : HEAD // 2]), -1) * sin


def cached(x: Tensor) -> Tensor:
    return torch.cat((x.new_empty(0), x), -2)


class Norm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(HIDDEN, dtype=torch.bfloat16))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.to(torch.float32)
        wide = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)
        return self.weight * wide.to(x.dtype)


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first_norm, self.second_norm = Norm(), Norm()
        self.qkv = nn.ModuleList(linear(HIDDEN, n * HEAD) for n in (HEADS, KV_HEADS, KV_HEADS))
        self.out = linear(HIDDEN, HIDDEN)
        self.gate, self.up = linear(HIDDEN, MLP), linear(HIDDEN, MLP)
        self.down = linear(MLP, HIDDEN)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        normed = self.first_norm(x)
        q, k, v = (each(normed).view(BATCH, TOKENS, -1, HEAD).transpose(1, 2) for each in self.qkv)
        q, k, v = rotate(q, cos, sin), cached(rotate(k, cos, sin)), cached(v)
        mixed = F.scaled_dot_product_attention(
            q, k, v, is_causal=True, scale=HEAD**-0.5, enable_gqa=True
        )
        x = x + self.out(mixed.transpose(1, 2).reshape(BATCH, TOKENS, HIDDEN))
        normed = self.second_norm(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, HIDDEN, dtype=torch.bfloat16)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm, self.head = Norm(), linear(HIDDEN, VOCABULARY)
        self.frequencies = (500000.0 ** -(torch.arange(0, HEAD, 2) / HEAD)).bfloat16()

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens)
        positions = torch.arange(TOKENS, device=x.device) + 0
        angles = self.frequencies[None, :, None].float() @ positions[None, None].float()
        angles = torch.cat((angles.transpose(1, 2),) * 2, -1)
        cos, sin = ((each * 1.0).to(x.dtype)[:, None] for each in (angles.cos(), angles.sin()))
        for layer in self.layers:
            x = layer(x, cos, sin)
        return self.head(self.norm(x))


def record(device: str, paths: list[str]) -> None:
    on_gpu = device == "cuda"
    wait = torch.cuda.synchronize if on_gpu else lambda: None
    with torch.device(device):
        model, tokens = Llama(), torch.randint(VOCABULARY, (BATCH, TOKENS))
    backend = sdpa_kernel(SDPBackend.CUDNN_ATTENTION) if on_gpu else contextlib.nullcontext()
    with torch.no_grad(), backend:
        for path in paths:
            model(tokens)
            wait()
            time.sleep(0.3)  # kfleet measures a rested GPU
            with torch.profiler.profile(record_shapes=True) as profile:
                model(tokens)
                wait()
            profile.export_chrome_trace(path)


if __name__ == "__main__":
    record(sys.argv[1], sys.argv[2:])
