"""Reading and writing settings as YAML."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from hogwild.errors import InputError


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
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
        raise InputError(f"Cannot read {source}{line}: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"Cannot read {source} as YAML in UTF-8 or UTF-16: {error}") from None


def read(path: Path) -> dict[str, Any]:
    try:
        values = parse(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold settings as `key: value` lines.")
    return values or {}


def dump(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
