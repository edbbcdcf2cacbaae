import inspect
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

import trialbook
from trialbook.cli.main import build_app
from trialbook.runner.options import FLAGS, RunOptions, flag_name


def test_every_option_is_a_keyword_and_a_flag_in_its_group():
    command = typer.main.get_command(build_app("run")).commands["run"]
    flags = {parameter.opts[0]: parameter for parameter in command.params}
    assert len(FLAGS) > 20
    for name, declared in FLAGS.items():
        flag = flags[flag_name(name)]
        assert (flag.help, flag.rich_help_panel) == (declared.help, declared.group)
        for function in (trialbook.run, trialbook.dry_run):
            assert inspect.signature(function).parameters[name].kind is inspect.Parameter.KEYWORD_ONLY


def test_the_options_import_nothing_heavy():
    code = "import sys, trialbook.cli.commands.run; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"polars", "numpy", "aiohttp", "pydantic", "rich"} & set(loaded.stdout.split())


def test_none_is_the_default():
    assert RunOptions(**dict.fromkeys(FLAGS)) == RunOptions()
    assert RunOptions().given() == {}


def test_the_selection_is_stored_as_json_values():
    options = RunOptions(task="a*", system=iter(["s", "t"]), only_failed=Path("old.db"), budget=2)
    assert options.selection == {"task": ["a*"], "system": ["s", "t"], "only_failed": "old.db"}


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"max_reply_mib": -1}, "--max-reply-mib must be above 0"),
        ({"workers": 0}, "--workers must be 1 or more"),
        ({"max_send_mib": 5}, "Give either --cluster"),
    ],
)
def test_a_bad_option_is_named(given, said):
    with pytest.raises(trialbook.TrialbookError, match=said):
        RunOptions(**given)
