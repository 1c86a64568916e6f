"""Another process on the GPU. Each line of input, `busy` or `idle`, is echoed once it holds."""

import select
import sys

import torch


def main() -> None:
    matrix = None
    for line in sys.stdin:
        if matrix is None:
            matrix = torch.randn(4096, 4096, dtype=torch.bfloat16, device="cuda")
        torch.mm(matrix, matrix)
        torch.cuda.synchronize()
        print(line.strip(), flush=True)
        while line.strip() == "busy" and not select.select([sys.stdin], [], [], 0)[0]:
            for _ in range(20):
                torch.mm(matrix, matrix)
            torch.cuda.synchronize()


if __name__ == "__main__":
    main()
