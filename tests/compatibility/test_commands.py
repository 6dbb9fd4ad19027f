"""Each released command takes the arguments and options that it took."""

import re

import pytest
import typer.main

from orchestrator.cli.app import app
from tests.compatibility.released import RELEASED

GROUP = typer.main.get_command(app)
COMMANDS = {"sweep": GROUP, **GROUP.commands}
USAGE = re.compile(
    r"(?P<optional>\[)?(?P<spellings>-[a-z|-]+)? ?(?P<value>[A-Z]+)?(?P<repeats>\.\.\.)?"
    r"(=(?P<default>[^ \]]+))?( \$(?P<variable>\w+))?\]?"
)
every_command = pytest.mark.parametrize("name", RELEASED["commands"])


def released(name, *, options):
    usages = map(USAGE.fullmatch, RELEASED["commands"][name])
    return [usage for usage in usages if bool(usage["spellings"]) == options]


def params(name, kind):
    return [param for param in COMMANDS[name].params if param.param_type_name == kind]


def assert_fits(param, usage):
    assert param.required == (not usage["optional"]), usage[0]
    assert (param.multiple or param.nargs == -1) == bool(usage["repeats"]), usage[0]
    assert getattr(param, "is_flag", False) == (not usage["value"]), usage[0]
    if usage["default"]:
        assert str(param.default) == usage["default"], usage[0]
    else:
        assert not param.default, usage[0]
    if usage["variable"]:
        variables = param.envvar if isinstance(param.envvar, list) else [param.envvar]
        assert usage["variable"] in variables, usage[0]


@every_command
def test_a_command_keeps_its_arguments_and_options_and_requires_no_new_one(name):
    arguments, usages = params(name, "argument"), released(name, options=False)
    assert len(arguments) >= len(usages)
    for argument, usage in zip(arguments, usages, strict=False):
        assert_fits(argument, usage)

    options = {spelling: each for each in params(name, "option") for spelling in each.opts}
    known = arguments[: len(usages)]
    for usage in released(name, options=True):
        for spelling in usage["spellings"].split("|"):
            assert spelling in options
            assert_fits(options[spelling], usage)
            known.append(options[spelling])

    assert [
        each.name for each in COMMANDS[name].params if each.required and each not in known
    ] == []


def test_help_keeps_both_spellings():
    assert {"-h", "--help"} <= set(GROUP.context_settings["help_option_names"])
