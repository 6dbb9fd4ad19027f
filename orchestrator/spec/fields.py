"""The building blocks of the spec's models."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, ConfigDict, Field


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _refuse_time_unit(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"[0-9.]+ ?[a-zµμ]+", value):
        raise ValueError(f"is in seconds, with no unit, as 0.1 is for 100 ms (got {value[:60]!r})")
    return value


def _check_size(value: Any) -> Any:
    # Pydantic reads as far as it can, which would make one byte of `1,5 GB`.
    if isinstance(value, str) and not re.fullmatch(r"[0-9]{0,20}\.?[0-9]{1,20} *[A-Za-z]*", value):
        raise ValueError(f"should be a size, such as `1.5 GiB` (got {value[:60]!r})")
    return _refuse_boolean(value)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _check_param_name(name: str) -> str:
    if name in ("device", "threads"):
        key = "devices" if name == "device" else name
        raise ValueError(f"`{name}` is not a param; list its values under the top-level `{key}`")
    if name in ("where", "tags"):
        raise ValueError(f"`{name}` is a key of the block, not a param; indent it as far as `grid`")
    if not name.isidentifier():
        raise ValueError("a param's name must be a Python identifier, such as `batch_size`")
    return name


def one_or_more(item: Any, *, least: int = 1) -> BeforeValidator:
    """Lets a single value stand for a list of one, in the JSON Schema too."""
    return BeforeValidator(
        _as_list, json_schema_input_type=Annotated[list[item], Field(min_length=least)] | item
    )


NotBoolean = BeforeValidator(_refuse_boolean)
Count = Annotated[int, Field(ge=1, le=2**62), NotBoolean]
Seconds = Annotated[float, Field(ge=0, le=1e6), NotBoolean, BeforeValidator(_refuse_time_unit)]
Bytes = Annotated[ByteSize, BeforeValidator(_check_size)]
Probability = Annotated[float, Field(ge=0, le=1), NotBoolean]
Text = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f]*$")]
RelativePath = Annotated[Text, AfterValidator(lambda path: path.replace("\\", "/"))]
ParamName = Annotated[str, AfterValidator(_check_param_name)]

# Pydantic puts these among the keys of an error, where they would mean nothing to a user.
UNION_TAGS = ("[text]", "[mapping]")
