"""Reading and writing settings as YAML."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from hogwild.config.layers import DEEPEST, plain_key
from hogwild.errors import InputError

MOST_BYTES, MOST_VALUES, MOST_CHARACTERS = 100_000, 50_000, 1_000_000
MOST_STORED_BYTES = 5_000_000  # Of a file that a run wrote, which may hold tables that were given from Python.
# What a word processor or a web page puts in place of a space.
_ODD_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+")  # As in 100.000, which may be a hundred or a hundred thousand.


class MaybeThousands(float):
    """A number that was written as `THOUSANDS` has it. A setting that counts something refuses it."""

    def __repr__(self) -> str:
        return f"{self:.3f}"


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [part for pair in node.value for part in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _size(node: yaml.Node, known: dict[int, tuple[int, int, int]]) -> tuple[int, int, int]:
    """Return its values, its characters and its depth, once every alias is expanded."""
    if id(node) not in known:
        known[id(node)] = MOST_STORED_BYTES, 0, 0  # For an alias to the node that it is in.
        own = 1, len(node.value) if isinstance(node, yaml.ScalarNode) else 0, 0
        values, characters, depths = zip(own, *(_size(part, known) for part in _children(node)), strict=True)
        known[id(node)] = sum(values), sum(characters), 1 + max(depths)
    return known[id(node)]


def _keep_as_text(node: yaml.Node, path: Sequence[str]) -> None:
    """In the path, * is every item or value, and ? is every key. A list at its end is a list of texts."""
    if isinstance(node, yaml.ScalarNode):
        if not path and node.value not in ("", "~", "null"):
            node.tag = "tag:yaml.org,2002:str"
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value if not path or path[0] == "*" else ():
            _keep_as_text(item, path[1:])
    elif path:
        for key, value in node.value:
            if path[0] in ("?", "*", plain_key(key.value)) and not key.tag.endswith(":merge"):
                _keep_as_text(key if path[0] == "?" else value, path[1:])


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str | bytes, texts: Iterable[str]) -> None:
        super().__init__(text)
        self._texts, self._spaced = texts, _ODD_SPACES.sub(" ", self.buffer)

    def peek(self, index: int = 0) -> str:
        """Any kind of space indents and separates as a plain one does. Inside a text it stays what it is."""
        return self._spaced[self.pointer + index]

    def construct_document(self, node: yaml.Node) -> Any:
        values, characters, depth = _size(node, {})
        limits = {"values": (values, MOST_VALUES), "characters": (characters, MOST_CHARACTERS)}
        for unit, (count, most) in limits.items():
            if count > max(most, len(self._spaced)):
                raise yaml.MarkedYAMLError(problem=f"with its aliases expanded it has over {most:,} {unit}")
        if depth > DEEPEST:
            raise RecursionError
        for path in self._texts:
            _keep_as_text(node, path.split("."))
        return super().construct_document(node)

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> Any:
        """In brackets a comma ends an item, also where it was meant to be inside a number."""
        bare = [item for item in node.value if isinstance(item, yaml.ScalarNode) and not item.style]
        pairs = [(a, b, b.start_mark.index - a.end_mark.index) for a, b in itertools.pairwise(bare)]
        widest_gap = max((gap for *_, gap in pairs), default=0)
        for first, second, gap in pairs if node.flow_style else ():
            written = f"{first.value},{second.value}"
            # Two zero-padded numbers are a list.
            padded = re.fullmatch(r"[-+]?(0|[1-9][\d.]*),0\d+([eE].*)?", written)
            spaced_elsewhere = re.fullmatch(r"[-+]?(0,\d+|[1-9]\d{0,2},\d{3})", written) and widest_gap > 1
            if gap == 1 and (padded or spaced_elsewhere):
                problem = (
                    f"{written} is ambiguous. Write a thousand as 1000 and a half as 0.5, and put a space after a "
                    "comma between two numbers"
                )
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=first.start_mark)
        return super().construct_sequence(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value:
            if node.flow_style and str(key.value)[:1].isdecimal() and value.value == "" and not value.style:
                problem = f"{key.value} follows a comma. Write a number with a decimal point and no comma"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_decimal(self, node: yaml.ScalarNode) -> int:
        # YAML 1.1 would read the 010 of a zero-padded sweep as eight.
        return int(node.value) if node.value.lstrip("+-").isdecimal() else self.construct_yaml_int(node)

    def construct_real(self, node: yaml.ScalarNode) -> float:
        return MaybeThousands(node.value) if THOUSANDS.fullmatch(node.value) else self.construct_yaml_float(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_real)


class _Dumper(yaml.SafeDumper):
    def represent_real(self, value: float) -> yaml.ScalarNode:
        return self.represent_float(float(value))

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if not text.isprintable() else None)


_Dumper.add_representer(MaybeThousands, _Dumper.represent_real)
_Dumper.add_representer(str, _Dumper.represent_text)
# YAML 1.1 would read 1e-4 and none as text. The dumper learns the same, so that it quotes such text.
for _tag, _pattern, _first in (
    ("float", r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$", "-+.0123456789"),
    ("null", r"^(none|None|NONE)$", "nN"),
):
    yaml.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(_pattern), list(_first), Loader=_Loader, Dumper=_Dumper
    )


def parse(text: str | bytes, source: str, texts: Iterable[str] = ()) -> Any:
    """Return the value that YAML text stands for. `source` names the text in a message.

    What the dotted paths in `texts` lead to stays as it was written, so that the name 1.10 is not the number 1.1.
    """
    try:
        return _Loader(text, texts).get_single_data()
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark and isinstance(text, bytes) else ""
        problem = "it has a tab. Indent with spaces" if "'\\t'" in str(error.problem) else error.problem
        raise InputError(f"Cannot read {source}{line}: {problem}.") from None
    except RecursionError:
        raise InputError(f"Cannot read {source}: it is nested too deeply.") from None
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"Cannot read {source}, at position {error.position}: it is not text in UTF-8 or UTF-16."
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"Cannot read {source} as YAML: {error}") from None


def read(path: Path, texts: Iterable[str] = ()) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_STORED_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    # A run writes the algorithm and the environment one after the other, and later the evaluation.
    is_stored = re.search(rb"^algo: .*\nenv: ", content[:2000], re.MULTILINE) and b"\neval:" in content
    if len(content) > (most := MOST_STORED_BYTES if is_stored else MOST_BYTES):
        raise InputError(f"{path} is over {most:,} bytes, which is too large for a file of settings.")
    with contextlib.suppress(ValueError, RecursionError):
        json.loads(content)
        # JSON is YAML, but for its tabs, which can only be spacing.
        content = content.decode(json.detect_encoding(content)).replace("\t", " ").encode()
    values = parse(content, str(path), texts)
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold settings as `key: value` lines.")
    return values or {}


def dump(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
