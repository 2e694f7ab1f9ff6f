"""A second way into each kernel's machine code, by which a tape calls it with no Python.

A thunk takes the address of a list of words. An array is its address and then its shape. A number is the address of a
cell, which is odd if the cell holds a float64 and not an int64. Last comes the address for the result, which is stored
as one int64 or float64 for each of its numbers. A thunk returns 0, or else it has set a Python exception.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import BaseTuple

WORD, DOUBLE = ir.IntType(64), ir.DoubleType()
THUNK = ir.FunctionType(ir.IntType(32), [WORD.as_pointer()])
IS_FLOAT = 1


def read_cell(context: Any, builder: Any, address: Any, kind: Any) -> Any:
    """Emit the code that reads a cell of either type as a number of this `kind`."""
    bits = builder.load(builder.inttoptr(builder.and_(address, WORD(~IS_FLOAT)), WORD.as_pointer()))
    from_float = context.cast(builder, builder.bitcast(bits, DOUBLE), types.float64, kind)
    from_int = context.cast(builder, bits, types.int64, kind)
    return builder.select(builder.trunc(address, ir.IntType(1)), from_float, from_int)


def _array(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    array, size = context.make_array(kind)(context, builder), context.get_abi_sizeof(context.get_data_type(kind.dtype))
    strides: list[Any] = []
    stride = WORD(size)
    for length in reversed(shape):
        strides.insert(0, stride)
        stride = builder.mul(stride, length)
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
    return array._getvalue()


def result_types(returned: Any) -> list[Any]:
    """List the type of each number that a kernel returns."""
    return [] if returned == types.none else list(returned) if isinstance(returned, BaseTuple) else [returned]


def emit(context: Any, library: Any, description: Any, *_: Any) -> None:
    """Add a function's thunk to its library, under the name that Numba keeps for a C wrapper."""
    module, kinds, returned = context.create_module("thunk"), description.argtypes, description.restype
    callee = ir.Function(module, context.call_conv.get_function_type(returned, kinds), description.llvm_func_name)
    thunk = ir.Function(module, THUNK, description.llvm_cfunc_wrapper_name)
    builder = ir.IRBuilder(thunk.append_basic_block())
    words = (builder.load(builder.gep(thunk.args[0], [WORD(n)])) for n in range(2**16))
    values = [
        _array(context, builder, kind, next(words), [next(words) for _ in range(kind.ndim)])
        if isinstance(kind, types.Array)
        else read_cell(context, builder, next(words), kind)
        for kind in kinds
    ]
    # A copy that was inlined here could round differently from the one that Python calls.
    status, result = context.call_conv.call_function(builder, callee, returned, kinds, values, attrs=("noinline",))
    with builder.if_then(status.is_error, likely=False):
        context.call_conv.raise_error(builder, context.get_python_api(builder), status)
        builder.ret(THUNK.return_type(1))
    cells = builder.inttoptr(next(words), WORD.as_pointer())
    numbers = cgutils.unpack_tuple(builder, result, len(returned)) if isinstance(returned, BaseTuple) else [result]
    for n, (kind, number) in enumerate(zip(result_types(returned), numbers, strict=False)):
        stored = context.cast(builder, number, kind, types.float64 if isinstance(kind, types.Float) else types.int64)
        builder.store(builder.bitcast(stored, WORD), builder.gep(cells, [WORD(n)]))
    builder.ret(THUNK.return_type(0))
    library.add_ir_module(module)
