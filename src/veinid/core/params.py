"""Typed params. Each package declares its own sections, and each default stands beside its key."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from veinid.core.errors import UserError

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    """A section of params, which accepts no unknown key and converts no type."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _merge_with_defaults(cls, values: Any) -> Any:
        """Keep the defaults of the keys that a nested section leaves out."""
        if not isinstance(values, dict):
            return values
        defaults = {name: field.default for name, field in cls.model_fields.items() if name in values}
        default_values = {
            name: default.model_dump() if isinstance(default, Section) else default
            for name, default in defaults.items()
        }
        return merge_dicts(default_values, values)


def merge_dicts(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Return `base` with `changes` applied, recursively where both have a mapping."""
    return base | {
        key: merge_dicts(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }


def flatten_keys(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of nested mappings by dotted key."""
    leaves: dict[str, Any] = {}
    for key, value in values.items():
        leaves |= flatten_keys(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return leaves


def read_yaml(path: Path, typ: str = "safe") -> Any:
    """Return the mapping in a YAML 1.2 file, in which 1e-05 is a number. `typ="rt"` keeps the comments."""
    try:
        values = YAML(typ=typ, pure=True).load(path)
    except YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold keys with values")
    return values


def parse_section[S: Section](model: type[S], values: object, source: object, prefix: str = "") -> S:
    """Validate `values`, or raise one UserError that names every invalid key of `source`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        errors_by_key = {_format_key(prefix, details["loc"]): details for details in error.errors()}
        lines = [_describe_error(key, details, model) for key, details in errors_by_key.items()]
        raise UserError(f"{source}: {'; '.join(lines)}") from error


def _format_key(prefix: str, location: tuple[int | str, ...]) -> str:
    return ".".join(str(part) for part in (prefix, *location) if part not in ("", "[key]"))


def _list_valid_keys(model: Any, location: tuple[int | str, ...]) -> list[str]:
    for part in location:
        fields = getattr(model, "model_fields", None)
        model = fields[part].annotation if fields else (get_args(model) or [None])[-1]
    return list(getattr(model, "model_fields", []))


def _describe_error(key: str, details: Mapping[str, Any], model: type[Section]) -> str:
    match details["type"]:
        case "extra_forbidden":
            given_key = str(details["loc"][-1])
            close_matches = difflib.get_close_matches(
                given_key, _list_valid_keys(model, details["loc"][:-1]), n=1, cutoff=0.75
            )
            hint = f" (did you mean {key.removesuffix(given_key)}{close_matches[0]}?)" if close_matches else ""
            return f"{key} is not a known key{hint}"
        case "missing":
            return f"{key} is missing"
        case "value_error":
            return f"{key}: {details['ctx']['error']}".removeprefix(": ")
        case "model_type" | "dict_type":
            return f"{key} should hold keys with values, not {details['input']!r}"
        case _:
            return f"{key} {details['msg'].removeprefix('Input ')}, not {details['input']!r}"
