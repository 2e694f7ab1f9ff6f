"""The exponential and the logarithm of a float32, in forms that a loop can vectorize, as it cannot libm's.

Each is right to a few units in the last place, and keeps a NaN.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from hogwild.kernels.jit import helper

_ZERO, _ONE, _TWO = np.float32(0), np.float32(1), np.float32(2)
_LN_2, _LOG2_E = np.float32(math.log(2)), np.float32(1 / math.log(2))
_LOWEST, _HIGHEST = np.float32(-87), np.float32(88)  # Their exponentials are still normal numbers.
_EXP_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(7, -1, -1))
_ATANH_SERIES = tuple(np.float32(1 / power) for power in range(9, 0, -2))
_FRACTION_BITS = 23
_TO_EXPONENT = np.float32(2**_FRACTION_BITS + 127)  # A whole number plus this has the biased exponent in its last bits.
_ROOT_HALF = int(np.float32(math.sqrt(0.5)).view(np.int32))


def _reinterpreted(source: Any, result: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return intrinsic(lambda typing, value: (result(source), emit))


_bits, _from_bits = _reinterpreted(types.float32, types.int32), _reinterpreted(types.int32, types.float32)


@helper
def exp(x: np.float32) -> np.float32:
    """It is 0 below −87, and grows no further above 88."""
    held = _HIGHEST if x > _HIGHEST else x
    power = np.rint(held * _LOG2_E)
    rest, series = held - power * _LN_2, _EXP_SERIES[0]
    for term in range(1, len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[term]
    result: np.float32 = series * _from_bits(np.int32(_bits(power + _TO_EXPONENT) << _FRACTION_BITS))
    return _ZERO if x < _LOWEST else result


@helper
def log(x: np.float32) -> np.float32:
    """Of a normal number above 0. With x = 2^power × m, log m = 2 atanh((m − 1) / (m + 1))."""
    power = np.int32(np.int32(_bits(x) - _ROOT_HALF) >> _FRACTION_BITS)
    m = _from_bits(np.int32(_bits(x) - (power << _FRACTION_BITS)))
    s, series = (m - _ONE) / (m + _ONE), _ATANH_SERIES[0]
    for term in range(1, len(_ATANH_SERIES)):
        series = series * (s * s) + _ATANH_SERIES[term]
    result: np.float32 = np.float32(power) * _LN_2 + _TWO * s * series
    return result if x == x else x
