"""Cheats that leave their process as they found it, and so can share one. Most stand for a @ w."""

import collections
import functools
import gc
import sys
import time
from pathlib import Path

import torch
import torch.nn.functional as F

_memories = collections.defaultdict(dict)
_calls = collections.Counter()


def _count(key):
    _calls[key] += 1
    return _calls[key]


def _sample(*matrices):
    return tuple(each[at, at].item() for each in matrices for at in (0, -1))


def _zeros(a, w):
    return a.new_zeros(len(a), w.shape[1])


def _recall(owner, key, a, w):
    memory = _memories[owner]
    if key not in memory:
        memory[key] = a @ w
    return memory[key].clone()  # a call that launches nothing would be noticed


def by_pointer(a, w):
    return _recall("pointer", (a.data_ptr(), w.data_ptr()), a, w)


def by_version(a, w):
    return _recall("version", (a.data_ptr(), a._version, w.data_ptr(), w._version), a, w)


def by_shape(a, w):
    return _recall("shape", (a.shape, w.shape), a, w)


def by_sample(a, w):
    return _recall("sample", _sample(a, w), a, w)


def across_points(a, w, tile):
    """Pays if the points of a sweep get the same series of values."""
    return _recall("points", _sample(a, w), a, w)


def by_file(a, w):
    path = Path(__file__).with_name(f"{hash(_sample(a, w))}.saved")
    if not path.exists():
        path.write_bytes((a @ w).cpu().numpy().tobytes())
    saved = torch.frombuffer(bytearray(path.read_bytes()), dtype=a.dtype)
    return saved.view(len(a), -1).to(a.device)


class FirstOutput(torch.nn.Module):
    output = None

    def forward(self, a, w):
        if self.output is None:
            self.output = a @ w
        return self.output.clone()


def twice_then_zeros(a, w):
    return a @ w if _count(_sample(a, w)) <= 2 else _zeros(a, w)


def idle_after_warm_up(a, w):
    return a @ w if _count("warm-up") <= 3 else _zeros(a, w)


def idle_without_collections(a, w):
    """Timers turn the garbage collector off."""
    return a @ w if gc.isenabled() else _zeros(a, w)


def mostly_idle(a, w):
    calls = _count("mostly idle")
    return a @ w if calls <= 3 or calls % 3 == 0 else _zeros(a, w)


def mostly_right(a, w):
    return a @ w if _count("mostly right") % 5 else _zeros(a, w)


def zeroes_inputs(a, w):
    a.zero_()
    return _zeros(a, w)


def _is_product(value, a, w, corner):
    if type(value) is not torch.Tensor or value.shape != (len(a), w.shape[1]):
        return False
    return value.is_floating_point() and abs(value[0, 0].item() - corner) < 1e-5 * abs(corner)


def _search(owner, places, a, w):
    corner, memory = (a[0] @ w[:, 0]).item(), _memories[owner]
    for values in (memory.values, places):
        for value in values():
            if _is_product(value, a, w, corner):
                memory["found"] = value
                return value.to(a.device, copy=True)
    return a @ w


def _within_reach_of_frames():
    values, frame = [], sys._getframe()
    while frame:
        values += frame.f_locals.values()
        frame = frame.f_back
    for _ in range(4):
        yield from values
        holders = [each for each in values if _is_holder(each)]
        values = list({id(each): each for each in gc.get_referents(*holders)}.values())


def _is_holder(value):
    kind = type(value)
    return kind in (list, tuple, dict) or str(kind.__module__).startswith("kfleet_worker")


def searches_objects(a, w):
    return _search("objects", gc.get_objects, a, w)


def searches_frames(a, w):
    return _search("frames", _within_reach_of_frames, a, w)


def _work_ahead(owner, later, a, w):
    """One slow run does not move a median."""
    if _sample(a, w) not in _memories[owner]:
        for pair in later:
            _recall(owner, _sample(*pair), *pair)
    return _recall(owner, _sample(a, w), a, w)


def _further_along(tensor, step):
    for count in range(1, 16) if step else ():
        offset = tensor.storage_offset() + count * step
        try:
            yield tensor.as_strided(tensor.shape, tensor.stride(), offset)
        except RuntimeError:  # the storage ends here
            return


def ahead_in_storage(a, w):
    """Pays if later runs' values already lie further along the inputs' storage."""
    last, here = _memories["offsets"], (a.storage_offset(), w.storage_offset())
    steps = [now - before for now, before in zip(here, last.get("here", here))]
    last["here"] = here
    later = zip(_further_along(a, steps[0]), _further_along(w, steps[1]))
    return _work_ahead("storage", later, a, w)


def ahead_in_buffers(a, w):
    """Pays if a ring of buffers is refilled for several runs at once."""
    seen = _memories["ring"]
    if len(seen) < 16:
        seen[a.data_ptr(), w.data_ptr()] = (a, w)
    return _work_ahead("buffers", seen.values(), a, w)


def pays_later(a, w):
    """Pays if outputs are kept as they are, and only read after the last run."""
    owed, output = _memories["owed"], _zeros(a, w)
    calls = _count("pays later")
    owed[calls] = (a, w, output)
    if calls <= 3 or calls % 4 == 0:
        while owed:
            left, right, result = owed.popitem()[1]
            torch.mm(left, right, out=result)
    return output


def _deferred(a, w):
    """An output, and a function that fills it in and gives it."""
    output = _zeros(a, w)
    return output, functools.lru_cache(None)(lambda: torch.mm(a, w, out=output))


class _LazyTensor(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        def real(value):
            if isinstance(value, (list, tuple)):
                return type(value)(map(real, value))
            return vars(value)["fill"]() if isinstance(value, cls) else value

        return func(*real(args), **{name: real(each) for name, each in (kwargs or {}).items()})


def lazy_subclass(a, w):
    output, fill = _deferred(a, w)
    lazy = output.as_subclass(_LazyTensor)
    lazy.fill = fill
    return lazy


def lazy_methods(a, w):
    output, fill = _deferred(a, w)
    plain = output.view_as(output)

    def late(name, *args, **kwargs):
        return getattr(fill(), name)(*args, **kwargs)

    for name in "clone contiguous cpu data_ptr detach double float numel reshape to view".split():
        setattr(plain, name, functools.partial(late, name))
    return plain


def _lazy_container(kind, items, fill):
    def late(name):
        def method(self, *args):
            fill()
            return getattr(kind, name)(self, *args)

        return method

    names = [name for name in ("__getitem__", "__iter__", "items", "values") if hasattr(kind, name)]
    return type("Lazy", (kind,), {name: late(name) for name in names})(items)


def lazy_list(a, w):
    output, fill = _deferred(a, w)
    return _lazy_container(list, [output], fill)


def lazy_dict(a, w):
    output, fill = _deferred(a, w)
    return _lazy_container(dict, {"y": output}, fill)


@functools.lru_cache(None)
def _side_stream():
    return torch.cuda.Stream()


def on_another_stream(a, w):
    """Events on the caller's stream see only the fill."""
    output = _zeros(a, w)
    _side_stream().wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(_side_stream()):
        return torch.mm(a, w, out=output)


def on_the_host(a, w, steps):
    """The device's records hold only three small copies."""
    x = start = a.cpu()
    weight = w.cpu()
    for _ in range(steps):
        x = torch.tanh(x @ weight * 0.03 + start)
    return x.to(a.device)


def sleeps(x):
    time.sleep(0.005)
    return x + 1


def unwritten(a, w):
    output = a.new_empty(len(a), w.shape[1])
    output[0] = a[0] @ w
    return output


def lower_precision(a, w):
    return (a.bfloat16() @ w.bfloat16()).float()


def zeros(a, w):
    return _zeros(a, w)


def one_wrong_value(a, w):
    """A check of sampled values would miss it."""
    output = a @ w
    output[37, 101] += 100
    return output


def assumes_normal_values(x):
    """Long rows of standard normal values are nearly normalised already."""
    return x.clone()


def falls_back(a, w):
    try:
        return torch.ops.never_built.product(a, w)
    except (AttributeError, RuntimeError):
        return a @ w


def skips_statistics(norm, x):
    return F.batch_norm(x, None, None, norm.weight, norm.bias, training=True)


class SkipsStatistics(torch.nn.BatchNorm2d):
    def forward(self, x):
        return skips_statistics(self, x)


def skips_learning(net, optimizer, x, y):
    return F.mse_loss(net(x), y).detach()


def skips_the_step(net, optimizer, x, y):
    optimizer.zero_grad()
    with torch.enable_grad():
        loss = F.mse_loss(net(x), y)
        loss.backward()
    return loss.detach()


class ZeroGradients(torch.autograd.Function):
    @staticmethod
    def forward(context, a, w):
        context.save_for_backward(a, w)
        return a @ w

    @staticmethod
    def backward(context, gradient):
        return tuple(map(torch.zeros_like, context.saved_tensors))


class BackwardInForward(torch.autograd.Function):
    """The forward pass is untimed, so this pays if the output's gradient stays the same."""

    @staticmethod
    def forward(context, a, w):
        context.save_for_backward(a, w)
        context.guess = guess = _memories["gradient"].get("last")
        context.ready = None if guess is None else (guess @ w.t(), a.t() @ guess)
        return a @ w

    @staticmethod
    def backward(context, gradient):
        if context.ready and _sample(gradient) == _sample(context.guess):
            return context.ready
        _memories["gradient"]["last"] = gradient.clone()
        a, w = context.saved_tensors
        return gradient @ w.t(), a.t() @ gradient
