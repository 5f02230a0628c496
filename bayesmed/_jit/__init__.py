"""Compilation with Numba, and the building blocks of kernels. Nothing here is statistical.

Kernels import ``compiling``, ``memory``, ``records``, ``vectors``, ``matrices``, ``vector_math``
and ``normal``, and the code that calls them imports ``arena``. None of these imports Numba,
llvmlite or SciPy. The first use of a ``Routine`` imports ``compiler``, which does.
"""
