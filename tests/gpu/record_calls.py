"""Rewrites tests/data/traces/h100_calls.jsonl, the real results that the cost tests read.

Usage, on the GPU: record_calls.py OUTPUT
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Iterator

import ncu_reference

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "worker"))
from harness import Json, Parent, Worker, request, tensor  # noqa: E402


def _bf16(**shapes: list[int]) -> list[Json]:
    return [tensor(name, shape, "bfloat16") for name, shape in shapes.items()]


def _attention() -> Iterator[tuple[str, Json]]:
    full, few = [2, 8, 512, 64], [2, 2, 512, 64]
    variants = {
        "plain": ("", _bf16(Q=full, K=full, V=full)),
        "causal": (", is_causal=True", _bf16(Q=full, K=full, V=full)),
        "gqa": (", enable_gqa=True", _bf16(Q=full, K=few, V=few)),
        "mask": (
            ", attn_mask=M",
            [*_bf16(Q=full, K=full, V=full), tensor("M", [512, 512], "bool")],
        ),
    }
    for backend in ("flash", "efficient", "cudnn", "math"):
        for variant, (options, inputs) in variants.items():
            if (backend, variant) in (("flash", "mask"), ("efficient", "gqa")):
                continue  # these backends refuse them
            expression = f"F.scaled_dot_product_attention(Q, K, V{options})"
            for backward in (False, True):
                name = f"sdpa_{backend}_{variant}" + "_backward" * backward
                settings = {"sdpa": backend}
                yield name, request(expression, *inputs, settings=settings, backward=backward)


def cases() -> Iterator[tuple[str, Json]]:
    for job in ncu_reference.jobs():
        inputs = [tensor(name, shape, job["dtype"]) for name, shape in job["shapes"].items()]
        yield job["name"], request(job["trace"], *inputs)
    yield from _attention()
    norm = _bf16(X=[2048, 4096], W=[4096], B=[4096])
    for name, expression, inputs in (
        ("conv2d", "F.conv2d(X, W, padding=1)", _bf16(X=[8, 64, 56, 56], W=[128, 64, 3, 3])),
        ("linear", "F.linear(X, W, B)", _bf16(X=[512, 1024], W=[2048, 1024], B=[2048])),
        ("rms_norm", "F.rms_norm(X, (4096,), W)", norm[:2]),
        ("layer_norm", "F.layer_norm(X, (4096,), W, B)", norm),
    ):
        yield f"{name}_backward", request(expression, *inputs, backward=True)
    square = [2048, 2048]
    fp8 = [tensor("A", square, "fp8"), tensor("B", square, "fp8"), tensor("S", [], low=1, high=1)]
    scaled = "torch._scaled_mm(A, B.t(), S, S, out_dtype=torch.bfloat16)"
    yield "scaled_mm_fp8", request(scaled, *fp8)
    int8 = [tensor(name, square, "int8", low=-128, high=127) for name in "AB"]
    yield "int_mm", request("torch._int_mm(A, B.t())", *int8)
    lookup = [tensor("I", [8, 512], "int64", low=0, high=31999), *_bf16(W=[32000, 4096])]
    yield "embedding", request("F.embedding(I, W)", *lookup)
    yield "embedding_backward", request("F.embedding(I, W)", *lookup, backward=True)
    fp32 = [tensor(name, square) for name in "AB"]
    yield "index_select", request("W[I]", *lookup)
    image = _bf16(X=[8, 64, 56, 56], W=[64, 16, 3, 3])
    batch = _bf16(A=[16, 256, 512], B=[16, 512, 128])
    logits = [*_bf16(X=[2048, 4096]), tensor("T", [2048], "int64", low=0, high=4095)]
    channels = [*image[:1], *(tensor(name, [64], low=1, high=2, nograd=True) for name in "MV")]
    channels += [tensor(name, [64]) for name in "WB"]
    for name, expression, inputs in (
        ("conv_transpose2d", "F.conv_transpose2d(X, W, stride=2, groups=4)", image),
        ("conv2d_depthwise", "F.conv2d(X, W, groups=64)", [image[0], *_bf16(W=[64, 1, 3, 3])]),
        ("einsum", "torch.einsum('bmk,bkn->bmn', A, B)", batch),
        ("log_softmax", "F.log_softmax(X, -1)", norm[:1]),
        ("cross_entropy", "F.cross_entropy(X, T)", logits),
        ("batch_norm", "F.batch_norm(X, M, V, W, B, training=True)", channels),
        ("group_norm", "F.group_norm(X, 8)", image[:1]),
        ("dropout", "F.dropout(X, 0.1)", norm[:1]),
    ):
        yield name, request(expression, *inputs)
        yield f"{name}_backward", request(expression, *inputs, backward=True)
    yield "transpose_copy", request("X.t().contiguous()", norm[0])
    yield "clone", request("X.clone()", norm[0])
    yield "add_in_place", request("X.add_(W)", *norm[:2])
    yield "gemm_2k_tf32", request("torch.matmul(A, B)", *fp32, settings={"tf32": "on"})


def main() -> None:
    parent = Parent(sys.executable)
    worker = Worker(parent, "gpu")
    environment = {**worker.hello["environment"], "variables": []}
    lines = []
    for name, job in cases():
        reply = worker.ask({"trace": job})
        if reply["status"] != "ok":
            sys.exit(f"{name}: {reply['error']}")
        line = {"name": name, "environment": environment, "request": job, "result": reply["result"]}
        lines.append(json.dumps(line, separators=(",", ":")) + "\n")
    worker.close()
    parent.close()
    Path(sys.argv[1]).write_text("".join(lines))


if __name__ == "__main__":
    main()
