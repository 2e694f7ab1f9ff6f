"""Arrays and DataFrames as arguments of an environment or a wrapper. Files have only their description."""

from __future__ import annotations

import hashlib
import re
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hogwild.config.layers import DEEPEST, plain_key
from hogwild.config.prototypes import Prototype

_DESCRIPTION = re.compile(r"<\w+ \([\d, ]*\), digest [0-9a-f]{16}>")
_CHUNK = 2**18  # Numbers.
_LEVELS_TO_AN_ARGUMENT = {"env_kwargs": 1, "wrappers": 2}
_live: weakref.WeakValueDictionary[str, Data] = weakref.WeakValueDictionary()  # So that equal data is held once.


class Data(str):
    """A description such as `<DataFrame (1000, 4), digest 0123456789abcdef>`, which also holds what it describes.

    As text, it is stored and compared as any other setting is. Whatever is read back is the text alone.
    """

    prototype: Prototype

    def __deepcopy__(self, memo: Any) -> Data:
        return self


def is_lost(value: Any) -> bool:
    """Return whether it is a description that has come from a file, without its data."""
    return isinstance(value, str) and not isinstance(value, Data) and bool(_DESCRIPTION.fullmatch(value))


def _is_pandas(value: Any, *kinds: str) -> bool:
    pandas = sys.modules.get("pandas")
    return isinstance(value, tuple(getattr(pandas, kind, ()) for kind in kinds))


def has_table(value: Any, depth: int = 0) -> bool:
    """Return whether it is an array, a DataFrame or the like, or has one in its lists and dicts."""
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return depth < DEEPEST and any(has_table(part, depth + 1) for part in parts)
    return isinstance(value, np.ndarray) or _is_pandas(value, "DataFrame", "Series", "Index")


def _content(value: Any) -> Iterator[bytes]:
    """Yield bytes that depend on what the value holds, and not on how that lies in memory, as a pickle's would."""
    parts: Any = ()
    if isinstance(value, np.ma.MaskedArray):
        parts = value.filled(), np.ma.getmaskarray(value)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape)).encode()
        if value.dtype.hasobject:
            parts = value.ravel().tolist()
        elif value.dtype.names:  # The bytes between its fields are undefined.
            parts = [value[name] for name in value.dtype.names]
        else:
            chunks = np.nditer(value, ["external_loop", "buffered", "zerosize_ok"], order="C", buffersize=_CHUNK)
            yield from (np.asarray(chunk).tobytes() for chunk in chunks)
    elif _is_pandas(value, "DataFrame"):
        parts = value.columns, value.index, *(column.reset_index(drop=True) for _, column in value.items())
    elif _is_pandas(value, "RangeIndex"):
        parts = value.name, value.start, value.stop, value.step
    elif _is_pandas(value, "Series", "Index"):
        is_plain, hashed = isinstance(value.dtype, np.dtype), sys.modules["pandas"].util.hash_pandas_object
        numbers = (value if is_plain else hashed(value, index=False)).to_numpy()
        labels = getattr(value, "names", value.name), getattr(value, "index", None)
        parts = *labels, str(value.dtype), getattr(value.dtype, "categories", None), numbers
    elif isinstance(value, dict | list | tuple):
        parts = list(value.items()) if isinstance(value, dict) else value
    elif isinstance(value, set | frozenset):
        parts = sorted(value, key=repr)
    else:  # An object with no text of its own shows its address, so it counts as changed in the next process.
        yield f"{value!r},".encode(errors="backslashreplace")
        return
    yield f"[{len(parts)}:".encode()
    for part in parts:
        yield from _content(part)


def held(value: Any) -> Any:
    """Return an argument that has a table as `Data`, and any other as it is."""
    if not has_table(value):
        return value
    digest = hashlib.sha256()
    for chunk in _content(value):
        digest.update(chunk)
    kind, shape = "ndarray" if isinstance(value, np.memmap) else type(value).__name__, getattr(value, "shape", None)
    text = f"<{kind} {(len(value),) if shape is None else shape}, digest {digest.hexdigest()[:16]}>"
    if (data := _live.get(text)) is None:
        data = Data(text)
        try:
            data.prototype = Prototype(value)
        except (TypeError, AttributeError):  # A part cannot be pickled. Validation refuses it, and names the setting.
            return value
        _live[text] = data
    return data


def in_settings(value: Any, levels: int | None = None, depth: int = 0) -> Any:
    """Return nested or dotted settings in which each argument of the environment or a wrapper is `held`."""
    if levels == 0:
        return held(value)
    if not isinstance(value, Mapping | list | tuple) or depth > DEEPEST:
        return value
    if not isinstance(value, Mapping):
        return [in_settings(part, levels, depth + 1) for part in value] if has_table(value) else value
    found = {}
    for key, part in value.items():
        left = levels
        for name in str(key).split(".") if levels is None else [key]:
            left = _LEVELS_TO_AN_ARGUMENT.get(plain_key(name)) if left is None else max(0, left - 1)
        found[key] = in_settings(part, left, depth + 1)
    return found


def copies(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return arguments for one call, with a copy of its own of what each `Data` describes."""
    return {name: value.prototype.copy() if isinstance(value, Data) else value for name, value in arguments.items()}
