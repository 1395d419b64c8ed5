"""How the loops are compiled. A first run waits for all of them, so none gets an entry point that nothing calls."""

from numba import njit

kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy", no_cfunc_wrapper=True)
# For what only kernels call, and Python must not. LLVM inlines it, which is quicker than numba's own inlining.
inlined = njit(fastmath=True, error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)
