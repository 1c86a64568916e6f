# A few small operations in float32, quick enough for a CPU.
name: small
jobs:
  - trace: torch.matmul(A, B)
    shapes: {A: [N, N], B: [N, N]}
    axes: {N: 64..512x2}
    dtype: float32
  - trace: torch.softmax(X.masked_fill(mask, -math.inf), dim)
    shapes: {X: [256, 256]}
    lets: {mask: "torch.ones_like(X, dtype=torch.bool).triu(1)"}
    axes: {dim: [0, -1]}
    dtype: float32
  - trace: F.embedding(ids, table)
    shapes: {ids: "1024:int64:range=0..V-1", table: [V, 128]}
    axes: {V: 32000}
    dtype: float32
    backward: true
