"""How the loops are compiled. A first run waits for all of them, so none gets an entry point that nothing calls."""

from typing import Any

from numba import njit

_SHARED: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_NOT_FOR_PYTHON: dict[str, Any] = {"no_cpython_wrapper": True}

kernel = njit(cache=True, fastmath=True, **_SHARED)
nan_aware_kernel = njit(cache=True, fastmath={"contract"}, **_SHARED)
# For what only kernels call, and Python must not. LLVM inlines it, which is quicker than numba's own inlining.
inlined = njit(fastmath=True, forceinline=True, **_SHARED, **_NOT_FOR_PYTHON)
