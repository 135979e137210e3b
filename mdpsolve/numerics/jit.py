"""One source, two speeds: a kernel runs as plain Python until compiling it pays.

Both ways do the same floating-point operations in the same order, so the switch never shows in a
result. To run both ways, a kernel keeps to these rules:

- It only indexes, slices and takes `len` of its one-dimensional arguments, which are memoryviews
  when interpreted. It makes no arrays of its own.
- It never divides by zero, which Python refuses and compiled code does not.
- It calls no other kernel, only `@helper` functions of its own file: numba's cache notices edits
  to that file alone.
"""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, update_wrapper
from time import perf_counter
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from mdpsolve.support.signals import interrupts_deferred

Args = ParamSpec("Args")
Result = TypeVar("Result")

# Importing numba and loading a cached kernel takes as long as interpreting this much.
_BREAK_EVEN_SECONDS = 0.5
_BREAK_EVEN_STEPS = 2_000_000
_LARGE_ARRAY = 250_000
# Without numba's runtime there are no reference counts for threads to fight over.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_NO_CACHE = "compiling kernels; set NUMBA_CACHE_DIR to a writable folder to keep them"

_log = logging.getLogger("mdpsolve")
_lock = threading.Lock()
_unregistered_helpers: list[Callable[..., Any]] = []


class _Ledger:
    """Whether this process has switched to compiled kernels, and what it has spent before."""

    compiling = os.environ.get("MDPSOLVE_COMPILE") == "always"
    interpreted_seconds = 0.0
    announced = False


def expect_work(steps: float) -> None:
    """Say that about this many inner-loop steps lie ahead, so that long work starts compiled."""
    if steps >= _BREAK_EVEN_STEPS:
        _Ledger.compiling = True


def is_compiling() -> bool:
    """Whether kernels now run compiled."""
    return _Ledger.compiling


def helper(function: Callable[Args, Result]) -> Callable[Args, Result]:
    """Let kernels call this function."""
    _unregistered_helpers.append(function)
    return function


def unsigned(index: int) -> int:
    """In a kernel, an index that is never negative, which saves compiled code a test."""
    return index


def prefetch(array: NDArray[Any], index: int) -> None:
    """In a kernel, start loading an item that will be read soon. Any index is safe."""


class kernel(Generic[Args, Result]):
    """Decorates a loop over arrays. Compiled, it releases the interpreter lock."""

    def __init__(self, function: Callable[Args, Result]) -> None:
        self._function: Callable[..., Result] = function
        self._compiled: Callable[..., Result] | None = None
        self._uncached: Callable[..., Result] | None = None
        update_wrapper(self, function)

    def __call__(self, *args: Args.args, **kwargs: Args.kwargs) -> Result:
        if not _Ledger.compiling:
            views = [_view(argument) for argument in args]
            if not _Ledger.compiling:
                return self._interpret(views, kwargs)
        compiled = self._compiled or self._compile()
        try:
            return compiled(*args, **kwargs)
        except Exception:
            if compiled is self._uncached:
                raise
        # Compiled code raises nothing, so it has not run: reading or writing the cache failed.
        return self._compile_uncached()(*args, **kwargs)

    def _compile(self) -> Callable[..., Result]:
        with interrupts_deferred(), _lock:
            import numba

            from mdpsolve.numerics.kernel_cache import take_over_cache

            if numba.config.DISABLE_JIT:
                self._compiled = self._uncached = self._interpret_anyway
            elif self._compiled is None:
                try:
                    dispatcher = _dispatcher(self._function, cache=True)
                except RuntimeError:
                    _announce(_NO_CACHE)
                    dispatcher = self._uncached = _dispatcher(self._function, cache=False)
                else:
                    take_over_cache(dispatcher)
                self._compiled = dispatcher
            return self._compiled

    def _compile_uncached(self) -> Callable[..., Result]:
        with interrupts_deferred(), _lock:
            if self._uncached is None:
                with suppress(OSError, RuntimeError):
                    # This empties the cache, for the next run to fill.
                    _dispatcher(self._function, cache=True).recompile()
                self._compiled = self._uncached = _dispatcher(self._function, cache=False)
            return self._uncached

    def _interpret_anyway(self, *args: Any, **kwargs: Any) -> Result:
        return self._interpret([_view(argument) for argument in args], kwargs)

    def _interpret(self, views: list[Any], kwargs: dict[str, Any]) -> Result:
        began = perf_counter()
        with np.errstate(all="ignore"):
            result = self._function(*views, **kwargs)
        _Ledger.interpreted_seconds += perf_counter() - began
        _Ledger.compiling |= _Ledger.interpreted_seconds > _BREAK_EVEN_SECONDS
        return result


def _view(argument: Any) -> Any:
    """Python reads a memoryview several times faster than it reads an array."""
    if isinstance(argument, np.ndarray):
        _Ledger.compiling |= argument.size >= _LARGE_ARRAY
        return argument.data if argument.ndim == 1 else argument
    if isinstance(argument, tuple) and hasattr(argument, "_fields"):
        return type(argument)(*map(_view, argument))
    return argument.item() if isinstance(argument, np.generic) else argument


def _dispatcher(function: Callable[..., Any], cache: bool) -> Any:
    """What compiles the function for each new set of argument types, and calls it."""
    import numba
    from numba.extending import register_jitable

    from mdpsolve.numerics.vectors import teach_numba

    _prepare_numba()
    teach_numba()
    while _unregistered_helpers:
        register_jitable(forceinline=True, **_OPTIONS)(_unregistered_helpers.pop())
    dispatcher = numba.njit(function, cache=cache, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
    # LLVM calls back into Python, where a KeyboardInterrupt is lost and leaves it half done.
    dispatcher.compile = interrupts_deferred()(dispatcher.compile)
    return dispatcher


@cache
def _prepare_numba() -> None:
    """Have numba say when it compiles, and give the two hints above their compiled meaning."""
    from llvmlite import ir
    from numba import types
    from numba.core import event
    from numba.extending import lower_builtin, type_callable

    class Announcer(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            _announce("compiling kernels for this machine; later runs reuse them")

        def on_end(self, _: object) -> None:
            pass

    def lower_unsigned(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return context.cast(builder, args[0], call.args[0], types.uint64)

    def lower_prefetch(context: Any, builder: Any, call: Any, args: Any) -> Any:
        data = context.make_array(call.args[0])(context, builder, args[0]).data
        index = context.cast(builder, args[1], call.args[1], types.intp)
        address = builder.bitcast(builder.gep(data, [index]), ir.IntType(8).as_pointer())
        number = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        for_reading, keep_near, data_cache = number(0), number(3), number(1)
        intrinsic = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
        builder.call(intrinsic, [address, for_reading, keep_near, data_cache])
        return context.get_dummy_value()

    event.register("numba:compile", Announcer())
    type_callable(unsigned)(lambda _: lambda index: types.uint64)
    type_callable(prefetch)(lambda _: lambda array, index: types.none)
    lower_builtin(unsigned, types.Integer)(lower_unsigned)
    lower_builtin(prefetch, types.Array, types.Integer)(lower_prefetch)


def _announce(message: str) -> None:
    if not _Ledger.announced:
        _Ledger.announced = True
        _log.info(message)
