"""The building blocks of the spec's models."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_posix(path: str) -> str:
    return path.replace("\\", "/")


def _check_param_name(name: str) -> str:
    if name in ("device", "threads"):
        key = "devices" if name == "device" else name
        raise ValueError(f"`{name}` is not a param; list its values under the top-level `{key}`")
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
Seconds = Annotated[float, Field(ge=0, le=1e6), NotBoolean]
Probability = Annotated[float, Field(ge=0, le=1), NotBoolean]
Text = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f]*$")]
RelativePath = Annotated[Text, AfterValidator(_as_posix)]
ParamName = Annotated[str, AfterValidator(_check_param_name)]

# Pydantic puts these among the keys of an error, where they would mean nothing to a user.
UNION_TAGS = ("[text]", "[mapping]")
