"""Reading and writing settings as YAML."""

from __future__ import annotations

import contextlib
import json
import re
from pathlib import Path
from typing import Any

import yaml

from hogwild.errors import InputError

MOST_BYTES, MOST_VALUES = 100_000, 50_000


def _count(node: yaml.Node, known: dict[int, int]) -> int:
    """The values in it once every alias is expanded."""
    if id(node) not in known:
        known[id(node)] = MOST_VALUES  # For an alias to the node that it is in.
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        below = node.value if isinstance(node, yaml.SequenceNode) else [part for pair in pairs for part in pair]
        known[id(node)] = 1 + sum(_count(part, known) for part in below)
    return known[id(node)]


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        if _count(node, {}) > MOST_VALUES:
            raise yaml.MarkedYAMLError(problem=f"with its aliases expanded it has over {MOST_VALUES:,} values")
        return super().construct_document(node)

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


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)


class _Dumper(yaml.SafeDumper):
    pass


# YAML 1.1 would read 1e-4 and none as text. The dumper learns the same, so that it quotes such text.
for _tag, _pattern, _first in (
    ("float", r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$", "-+.0123456789"),
    ("null", r"^(none|None|NONE)$", "nN"),
):
    yaml.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(_pattern), list(_first), Loader=_Loader, Dumper=_Dumper
    )


def parse(text: str | bytes, source: str) -> Any:
    """The value that YAML text stands for. `source` names the text in a message."""
    try:
        return yaml.load(text, _Loader)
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


def read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES:,} bytes, which is too large for a file of settings.")
    with contextlib.suppress(ValueError, RecursionError):
        json.loads(content)
        # JSON is YAML, but for its tabs, which can only be spacing.
        content = content.decode(json.detect_encoding(content)).replace("\t", " ").encode()
    values = parse(content, str(path))
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold settings as `key: value` lines.")
    return values or {}


def dump(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
