"""SciPy's BLAS and LAPACK, called from compiled code. Call them only inside `one_blas_thread`.

The arguments are Fortran's, so a matrix in C order is seen transposed, and its lower triangle is the `UPPER` one.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

UPPER, PLAIN, TRANSPOSED = b"UNT"


def _routine(library: str, name: str, options: int) -> Callable[..., int]:
    """Its first `options` arguments are letters. It returns its last integer, which is LAPACK's `info`."""
    # Cached code refers to a symbol, since the address differs between processes.
    symbol = f"widemargin_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def write(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        pointers: list[Any] = []
        for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            elif isinstance(kind, types.Integer):
                narrowed = builder.trunc(value, ir.IntType(8 if len(pointers) < options else 32))
                pointer = last_integer = cgutils.alloca_once_value(builder, narrowed)
            else:
                pointer = cgutils.alloca_once_value(builder, value)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        declaration = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, declaration, symbol), pointers)
        return builder.load(last_integer)

    def declare(_: Any, *kinds: Any) -> Any:
        if any(isinstance(kind, types.Array) and kind.layout != "C" for kind in kinds):
            return None
        return types.int32(types.StarArgTuple.from_types([types.unliteral(kind) for kind in kinds])), write

    declare.__name__ = name
    return intrinsic(declare)


dgemv = _routine("blas", "dgemv", options=1)
dsyrk = _routine("blas", "dsyrk", options=2)
dtrsv = _routine("blas", "dtrsv", options=3)
dpotrf = _routine("lapack", "dpotrf", options=1)
