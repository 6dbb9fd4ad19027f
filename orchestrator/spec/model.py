"""A validated spec. The descriptions here are what an editor shows."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from orchestrator.spec.conditions import Condition
from orchestrator.spec.fields import (
    Count,
    NotBoolean,
    ParamName,
    RelativePath,
    Seconds,
    Section,
    Text,
    one_or_more,
)
from orchestrator.spec.fuzz import Fuzz
from orchestrator.spec.problems import KeyProblem

Device = Literal["cpu", "cuda"]
Params = dict[ParamName, JsonValue]
Axis = Annotated[list[JsonValue], Field(min_length=1), one_or_more(JsonValue)]
Environment = dict[
    Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")],
    Annotated[str, Field(pattern=r"^[^\x00]*$")],
]


class Block(Section):
    """Every row, with every combination of the grid, with every draw of the fuzzer."""

    rows: list[Params] = Field([{}], min_length=1, description="Params that belong together.")
    grid: dict[ParamName, Axis] = Field({}, description="The values of each param.")
    fuzz: Fuzz | None = None
    where: Annotated[list[str], one_or_more(str, least=0)] = Field(
        [], description="Conditions on params, `device` and `threads`. A case must meet them all."
    )
    tags: Annotated[list[Text], one_or_more(Text, least=0)] = Field(
        [], description="Names that `--tag` selects."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        seen: dict[str, str] = {}
        for part, names in self._names_by_part().items():
            for name in names:
                if seen.setdefault(name, part) != part:
                    message = f"`{name}` is also given in `{seen[name]}`; keep one of them"
                    raise KeyProblem(
                        (part, "params", name) if part == "fuzz" else (part, name), message
                    )
        self.conditions()
        return self

    def _names_by_part(self) -> dict[str, list[str]]:
        return {
            "rows": list(dict.fromkeys(name for row in self.rows for name in row)),
            "grid": list(self.grid),
            "fuzz": list(self.fuzz.params) if self.fuzz else [],
        }

    def conditions(self) -> list[Condition]:
        names = {"device", "threads"}.union(*self._names_by_part().values())
        conditions = []
        for index, text in enumerate(self.where):
            try:
                conditions.append(Condition(text, names))
            except ValueError as error:
                raise KeyProblem(("where", index), str(error)) from None
        return conditions


class Measure(Section):
    rounds: Annotated[int, Field(ge=1, le=10_000), NotBoolean] = Field(
        6, description="Independent trials of each case."
    )
    min_time: Seconds = Field(
        0.1, description="Seconds of timed work in a trial; 0 means a single timed call."
    )
    warmup: Seconds = Field(0.02, description="Least seconds of untimed calls first; 0 means none.")
    timeout: Seconds = Field(120, description="Seconds for a trial, set-up included.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.timeout <= self.min_time + self.warmup:
            raise KeyProblem(("timeout",), "must be more than `min_time` plus `warmup`; raise it")
        return self


class Spec(Section):
    """A benchmark sweep."""

    name: Text | None = Field(None, description="The sweep's name. Default: the file's.")
    benchmark: RelativePath = Field(
        description="`file.py:function`, `package.module:function`, or a built-in's name."
    )
    seed: Annotated[int, NotBoolean] = Field(
        0, description="Seeds the fuzzer, the order of each round, and torch in each trial."
    )
    cases: Annotated[list[Block], Field(min_length=1), one_or_more(Block)] = Field(
        [Block()], description="Blocks of cases, which are joined."
    )
    devices: Annotated[list[Device], Field(min_length=1), one_or_more(Device)] = Field(
        ["cpu"], description="`cuda` also means ROCm."
    )
    threads: Annotated[list[Count], Field(min_length=1), one_or_more(Count)] = Field(
        [1], description="Thread counts of CPU cases. GPU cases run once, with one thread."
    )
    env: Environment = Field({}, description="Environment variables for every trial.")
    files: Annotated[list[RelativePath], one_or_more(Text, least=0)] = Field(
        [], description="Further files, folders or globs that the benchmark needs on each node."
    )
    measure: Measure = Measure()


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Spec.model_json_schema()}
