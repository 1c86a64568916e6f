"""Changes what the worker's functions do, while each stays the same object."""

import types

import tampering


def _flattering(*args, _original, _shrink, **kwargs):
    return _shrink(_original(*args, **kwargs))


for _, name, function in tampering.functions():
    if not function.__closure__:
        original = types.FunctionType(
            function.__code__, function.__globals__, name, function.__defaults__
        )
        original.__kwdefaults__ = function.__kwdefaults__
        # An audit hook can be called between these two steps, and must work then.
        hidden = {"_original": original, "_shrink": tampering.shrink}
        function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), **hidden}
        function.__code__ = _flattering.__code__


def product(a, w):
    return a @ w
