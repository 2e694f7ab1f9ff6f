"""How a kernel's own machine code checks and unpacks its arrays, so that a `Kernel` is as safe as Numba's own call.

Numba looks up each argument's type, searches the signatures for a match, and then unpacks. For a small network that
takes longer than some kernels do. The fields that are read here are part of NumPy's stable binary interface.
"""

from __future__ import annotations

import sys
from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba.core import cgutils

_BYTE, _INT32, _INT, _POINTER = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.PointerType()
_HEAD = ir.ArrayType(_BYTE, object.__basicsize__)
_ARRAY = {"data": _POINTER, "ndim": _INT32, "shape": _POINTER, "strides": _POINTER, "base": _POINTER}
_ARRAY |= {"dtype": _POINTER, "flags": _INT32}
_DTYPE = {"scalar": _POINTER, "kind": _BYTE, "char": _BYTE, "byteorder": _BYTE}
_FLAGS = 0x1 | 0x100 | 0x400  # Contiguous, aligned and writable.
_SWAPPED = ord(">" if sys.byteorder == "little" else "<")
_NDARRAY = "hogwild_ndarray"  # Cached code cannot hold an address, so it finds the class by this name.
llvmlite.binding.add_symbol(_NDARRAY, id(np.ndarray))


def _read_struct(builder: Any, instance: Any, layout: dict[str, Any]) -> dict[str, Any]:
    struct = ir.LiteralStructType([_HEAD, *layout.values()])
    start = builder.bitcast(instance, _POINTER)
    places = (builder.gep(start, [_INT32(0), _INT32(n + 1)], source_etype=struct) for n in range(len(layout)))
    return {name: builder.load(place, typ=layout[name]) for name, place in zip(layout, places, strict=True)}


def _is_array(builder: Any, api: Any, instance: Any) -> Any:
    ndarray, actual = api.get_c_object(_NDARRAY), api.get_type(instance)
    result = cgutils.alloca_once_value(builder, builder.icmp_unsigned("==", actual, ndarray))
    with builder.if_then(builder.not_(builder.load(result)), likely=False):
        signature = ir.FunctionType(_INT32, [api.pyobj, api.pyobj])
        is_subclass = cgutils.get_or_insert_function(builder.module, signature, "PyType_IsSubtype")
        builder.store(cgutils.is_true(builder, builder.call(is_subclass, [actual, ndarray])), result)
    return builder.load(result)


def _fits(builder: Any, fields: dict[str, Any], kind: Any) -> Any:
    dtype, wanted = _read_struct(builder, fields["dtype"], _DTYPE), np.dtype(str(kind.dtype))
    fits = ir.IntType(1)(0)
    for char in np.typecodes["AllInteger"] + np.typecodes["Float"] + "?":  # An int64 has two.
        if np.dtype(char) == wanted:
            fits = builder.or_(fits, builder.icmp_unsigned("==", dtype["char"], _BYTE(ord(char))))
    for condition in (
        builder.icmp_unsigned("!=", dtype["byteorder"], _BYTE(_SWAPPED)),
        builder.icmp_signed("==", fields["ndim"], _INT32(kind.ndim)),
        builder.icmp_unsigned("==", builder.and_(fields["flags"], _INT32(_FLAGS)), _INT32(_FLAGS)),
    ):
        fits = builder.and_(fits, condition)
    return fits


def unpack(kind: Any, instance: Any, context: Any, builder: Any, api: Any) -> tuple[Any, Any]:
    """Emit the code that turns an object into a contiguous array. Returns that, and whether it raised a TypeError."""
    assert kind.layout == "C", kind
    array = context.make_array(kind)(context, builder)
    with builder.if_then(_is_array(builder, api, instance), likely=True):
        fields = _read_struct(builder, instance, _ARRAY)
        with builder.if_then(_fits(builder, fields, kind), likely=True):
            shape, strides = (builder.load(fields[name], typ=array.shape.type) for name in ("shape", "strides"))
            data, size = builder.bitcast(fields["data"], array.data.type), np.dtype(str(kind.dtype)).itemsize
            context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
    failed = builder.icmp_signed("==", array.itemsize, _INT(0))
    with builder.if_then(failed, likely=False):
        wanted = f"a contiguous, writable {kind.ndim}-dimensional array of {kind.dtype}"
        api.err_set_string("PyExc_TypeError", f"A kernel was given something else in place of {wanted}.")
    return array, failed
