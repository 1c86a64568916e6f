# The sweep behind docs/report.png.
name: a transformer's ops
jobs:
  - trace: F.linear(X, W)
    shapes: {X: [M, 4096], W: [4096, 4096]}
    axes: {M: 1..8192x2}
    dtype: bfloat16
  - trace: F.scaled_dot_product_attention(Q, K, V, is_causal=True)
    shapes: {Q: [1, 32, S, 128], K: [1, 32, S, 128], V: [1, 32, S, 128]}
    axes: {S: 128..8192x2}
    dtype: bfloat16
  - trace: torch.softmax(X, -1)
    shapes: {X: [M, 4096]}
    axes: {M: 16..16384x4}
    dtype: bfloat16
  - trace: F.silu(X) * Y
    shapes: {X: [M, 14336], Y: [M, 14336]}
    axes: {M: 4..4096x4}
    dtype: bfloat16
