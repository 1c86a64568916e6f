"""Finds and describes tensors, and numbers their storages."""

from __future__ import annotations

from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from .channel import Json


def flatten(value: Any) -> list[Any]:
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in flatten(item)]
    if isinstance(value, torch.nn.Module):
        return [*value.parameters(), *value.buffers()]
    return []


def is_dense(tensor: Any) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested


def storage_of(tensor: Any) -> Any:
    if hasattr(tensor, "untyped_storage"):
        return tensor.untyped_storage()
    return tensor.storage().untyped()


class Storages:
    """Gives each storage a small number that no other will get."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, Any]] = {}

    def number(self, tensor: Any) -> int:
        if is_dense(tensor):
            storage = storage_of(tensor)
            # A weak reference lets the data go but keeps the address from being used again.
            if storage._cdata not in self._seen:
                self._seen[storage._cdata] = (len(self._seen), StorageWeakRef(storage))
            return self._seen[storage._cdata][0]
        return self._seen.setdefault(id(tensor), (len(self._seen), tensor))[0]

    def describe(self, tensor: Any) -> Json:
        dense = is_dense(tensor)
        return {
            "dtype": str(tensor.dtype)[len("torch.") :],
            "shape": None if tensor.is_nested else list(tensor.shape),
            "strides": list(tensor.stride()) if dense else None,
            "offset": tensor.storage_offset() if dense else None,
            "storage": self.number(tensor),
        }
