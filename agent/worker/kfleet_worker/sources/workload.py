"""A request made runnable: its values, the call to time, and what must precede each call."""

from __future__ import annotations

from typing import Any, Callable, Collection, Mapping

import torch

from ..device import Device
from ..errors import JobError
from ..tensors import flatten, is_dense, plain_tensors, storage_of
from . import inputs
from .expression import compile_expression
from .request import Input, Request


def bytes_of(tensor: Any) -> Any:
    """Its whole storage, not copied."""
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(storage_of(tensor))


class _Snapshot:
    """A tensor's bytes and geometry, to undo an op that changes either."""

    def __init__(self, tensor: Any) -> None:
        if not is_dense(tensor):
            raise JobError("a sparse or nested input cannot be restored; change a clone() of it")
        self._tensor = tensor
        self._geometry = (tensor.size(), tensor.stride(), tensor.storage_offset())
        self._bytes = bytes_of(tensor)
        self._saved = self._bytes.clone()

    def is_current(self) -> bool:
        """Whether the tensor's own elements are as they were; others may share its storage."""
        tensor, width = self._tensor, self._tensor.element_size()
        if (tensor.size(), tensor.stride(), tensor.storage_offset()) != self._geometry:
            return False
        strides = [stride * width for stride in tensor.stride()]
        view = ([*tensor.size(), width], [*strides, 1], tensor.storage_offset() * width)
        return bool(torch.equal(self._bytes.as_strided(*view), self._saved.as_strided(*view)))

    def restore(self) -> None:
        tensor = self._tensor
        self._bytes.copy_(self._saved)
        if (tensor.size(), tensor.stride(), tensor.storage_offset()) != self._geometry:
            tensor.as_strided_(*self._geometry)


def _cut_from_graph(value: Any) -> Any:
    """A let is an input: a backward pass stops at it."""
    if isinstance(value, torch.Tensor) and value.grad_fn is not None:
        return value.detach().requires_grad_()
    if isinstance(value, (list, tuple)) and any(each.grad_fn for each in flatten(value)):
        items = [_cut_from_graph(item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value


class Workload:
    """Expects gradients to be off. `prepare` is untimed, and precedes every `call`."""

    def __init__(
        self, request: Request, device: Device, built: Mapping[Input, Any] | None = None
    ) -> None:
        self._device = device
        self.index_highs = request.index_highs or {}
        self._backward = self.needs_preparing = request.backward
        names = (*(spec.name for spec in request.inputs), *(name for name, _ in request.lets))
        self.function: Callable[..., Any] = compile_expression(request.expression, names).function
        self.values: dict[str, Any] = {}
        for spec in request.inputs:
            tensor = built[spec].detach() if built else inputs.build(spec, device)
            self.values[spec.name] = tensor
            if request.backward and not spec.nograd:
                tensor.requires_grad_(tensor.is_floating_point() or tensor.is_complex())
        for name, text in request.lets:
            let = compile_expression(text, tuple(self.values)).function
            device.seed(name)
            with torch.set_grad_enabled(request.backward):
                self.values[name] = _cut_from_graph(let(*self.values.values()))
        device.seed("")
        self._arguments = tuple(self.values.values())
        self.tensors = plain_tensors(self._arguments)
        self._leaves = [tensor for tensor in flatten(self._arguments) if tensor.requires_grad]
        self._snapshots: list[_Snapshot] = []
        self._outputs: list[Any] = []
        self._output_gradients: list[Any] = []

    def protect(self, positions: Collection[int]) -> None:
        """From now on, `prepare` restores these members of `tensors`."""
        self._snapshots = [_Snapshot(self.tensors[position]) for position in positions]
        self.needs_preparing = True

    def compile(self) -> None:
        # A pool of compiler processes would still be starting up while the op is timed.
        torch._inductor.config.compile_threads = 1
        self.function = torch.compile(self.function, dynamic=False)

    def tensor_names(self, parts: Callable[[Any], list[Any]] = plain_tensors) -> list[str]:
        return [
            name if tensor is value else f"{name}[{index}]"
            for name, value in self.values.items()
            for index, tensor in enumerate(parts(value))
        ]

    def versions(self) -> list[int]:
        """PyTorch counts the writes to each tensor, unless it was made under inference_mode."""
        return [0 if tensor.is_inference() else tensor._version for tensor in self.tensors]

    def contents(self) -> dict[int, _Snapshot]:
        return {at: _Snapshot(tensor) for at, tensor in enumerate(self.tensors) if is_dense(tensor)}

    def changed_since(self, contents: dict[int, _Snapshot]) -> list[int]:
        """Positions in `tensors`. A user's kernel writes without PyTorch's knowing."""
        self._device.synchronize()
        return [at for at, snapshot in contents.items() if not snapshot.is_current()]

    def take_values_of(self, other: Workload) -> bool:
        """Keeps the tensors, and so their addresses. If it cannot, this one is of no more use."""
        self.restore()
        self._snapshots = []
        pairs = list(zip(self._arguments, other._arguments))
        if not all(isinstance(each, torch.Tensor) for pair in pairs for each in pair):
            return False
        try:
            for ours, theirs in pairs:
                if not is_dense(ours) or ours.shape != theirs.shape:
                    return False
                ours.copy_(theirs)
        except RuntimeError:  # its elements overlap
            return False
        return True

    def call_repeatably(self) -> tuple[Any, dict[str, Any]]:
        """The expression's value and any gradients, by the name of their input.

        Random numbers are the same for any expression, whatever the layout of its results.
        """
        self._device.seed("")
        with torch.set_grad_enabled(self._backward):
            value = self.function(*self._arguments)
        if not self._backward:
            return value, {}
        outputs, weights = [], []
        for index, tensor in enumerate(flatten(value)):
            if tensor.requires_grad:
                self._device.seed(f"gradient {index}")
                outputs.append(tensor)
                weights.append(torch.randn(tensor.shape, device=tensor.device).to(tensor.dtype))
        named = zip(self.tensor_names(flatten), flatten(self._arguments))
        names = [name for name, tensor in named if tensor.requires_grad]
        found = torch.autograd.grad(outputs, self._leaves, weights, allow_unused=True)
        return value, {name: each for name, each in zip(names, found) if each is not None}

    def restore(self) -> None:
        for snapshot in self._snapshots:
            snapshot.restore()

    def prepare(self) -> None:
        self.restore()
        if self._backward:
            self._forward()

    def call(self) -> Any:
        if not self._backward:
            return self.function(*self._arguments)
        return torch.autograd.grad(
            self._outputs, self._leaves, self._output_gradients, allow_unused=True
        )

    def _forward(self) -> None:
        self._outputs = []
        with torch.enable_grad():
            results = flatten(self.function(*self._arguments))
        self._outputs = [tensor for tensor in results if tensor.requires_grad]
        if not self._outputs or not self._leaves:
            raise JobError(
                "there is no backward pass: no result depends on a floating input without nograd"
            )
        if [each.shape for each in self._output_gradients] != [o.shape for o in self._outputs]:
            self._output_gradients = [torch.randn_like(tensor) for tensor in self._outputs]
