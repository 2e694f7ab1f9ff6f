"""Having a matrix's rows brought to this core's cache, without waiting for them. These are for kernels to call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from hogwild.kernels.jit import helper

_LINE = 64  # Bytes.
_INT32, _POINTER = ir.IntType(32), ir.IntType(8).as_pointer()
_PREFETCH = ir.FunctionType(ir.VoidType(), [_POINTER, _INT32, _INT32, _INT32])


def _prefetcher(to_write: bool) -> Callable[[NDArray[Any], int, int], None]:
    def type_line(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            function = cgutils.get_or_insert_function(builder.module, _PREFETCH, "llvm.prefetch.p0")
            builder.call(function, [builder.inttoptr(arguments[0], _POINTER), *map(_INT32, (int(to_write), 3, 1))])
            return context.get_dummy_value()

        return types.none(types.int64), emit

    line: Any = intrinsic(type_line)

    @helper
    def prefetch(matrix: NDArray[Any], first: int, count: int) -> None:
        start, size = int(matrix.ctypes.data) + first * matrix.strides[0], count * matrix.strides[0]
        # The turns of the loop do not depend on where the rows begin, so the processor can predict them.
        for offset in range(0, size + _LINE - 1, _LINE):
            line(start + min(offset, size - 1))

    return prefetch


# The second also takes the lines from any other core that has read them, which a store would have to wait for.
prefetch_to_read, prefetch_to_write = _prefetcher(False), _prefetcher(True)
