"""How kernels are compiled: cached on disk, and free of the interpreter's lock."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import register_jitable


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call.

    numba checks its cache against the kernel's own file only. After editing a kernel that one in
    another file calls, run `make clean`.
    """
    return cast(Callable[..., Any], numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of kernels, compiled into each that calls it. It cannot make an array, nor return one.

    In exchange it counts no references to arrays, which in a short function costs more than the work.
    """
    return cast(Callable[..., Any], register_jitable(_nrt=False, error_model="numpy")(function))
