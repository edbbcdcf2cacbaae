import pkgutil
import subprocess
import sys

import pytest

import trialbook
from trialbook.cli import commands
from trialbook.cli.main import build_app

COMMANDS = [command.name for command in build_app().registered_commands]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_an_example(cli, command):
    ran = cli(command, "--help")
    assert ran.code == 0
    assert f"trialbook {command}" in ran.out.partition("Example")[2]


def test_every_command_is_listed_in_a_whole_line(cli):
    lines = cli("--help").out.partition("Get started:")[2].splitlines()
    listed = [line for line in lines if line.startswith(" ")]
    modules = {module.name for module in pkgutil.iter_modules(commands.__path__)}
    assert {line.split()[0] for line in listed} == modules


def test_flags_are_grouped_with_the_limits_last(cli):
    shown = cli("score", "--help").out
    places = [
        shown.index(text) for text in ("Options:", "--by COLUMN", "How to count:", "--weighting", "Output:")
    ]
    assert places == sorted(places)


def test_help_loads_no_heavy_library():
    code = "import sys; from trialbook.cli.main import build_app; build_app(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"polars", "numpy", "scipy", "pydantic", "aiohttp"} & set(loaded.split())


def test_every_public_name_exists():
    assert all(getattr(trialbook, name) for name in trialbook.__all__)
    with pytest.raises(AttributeError):
        trialbook.scor  # noqa: B018


def test_bad_usage_exits_with_2(cli):
    assert cli("score", "--no-such-flag").code == 2
