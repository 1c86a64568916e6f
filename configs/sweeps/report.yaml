# The sweep behind docs/report.png: a small model's operations, sized for a CPU.
name: small model on a CPU
jobs:
  - trace: F.linear(X, W)
    shapes: {X: [M, 512], W: [512, 512]}
    axes: {M: 1..512x2}
    dtype: float32
  - trace: torch.softmax(X, -1)
    shapes: {X: [M, 1024]}
    axes: {M: 4..1024x4}
    dtype: float32
  - trace: F.layer_norm(X, [1024])
    shapes: {X: [M, 1024]}
    axes: {M: 4..1024x4}
    dtype: float32
  - trace: F.conv2d(X, W, padding=1)
    shapes: {X: [1, C, 28, 28], W: [C, C, 3, 3]}
    axes: {C: 4..128x2}
    dtype: float32
