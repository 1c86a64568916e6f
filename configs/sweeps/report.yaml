# The sweep behind docs/report.png, sized for a CPU.
name: a small model's ops on a CPU
jobs:
  - trace: F.linear(X, W)
    shapes: {X: [M, 512], W: [512, 512]}
    axes: {M: 1..512x2}
    dtype: float32
  - trace: torch.softmax(X, -1)
    shapes: {X: [M, 1024]}
    axes: {M: 4..256x4}
    dtype: float32
  - trace: F.silu(X) * Y
    shapes: {X: [M, 2048], Y: [M, 2048]}
    axes: {M: 4..1024x4}
    dtype: float32
  - trace: X + Y
    shapes: {X: [M, 2048], Y: [M, 2048]}
    axes: {M: 4..1024x4}
    dtype: float32
