"""Agents as people write and install them work in the default sandbox, with no settings."""

import os
import shutil
import sys
import venv
from pathlib import Path

import pytest

from tests.isolation.sandbox.marks import needs_sandbox
from tests.runs import trial_of, write
from trialbook.isolation.sandbox.dependencies import python_imports
from trialbook.isolation.sandbox.sandbox import HINT

pytestmark = [pytest.mark.usefixtures("here"), needs_sandbox]
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")


def answer_of(*command, **agent):
    trial = trial_of({"command": list(map(str, command)), **agent}, sandbox="required")
    assert trial.status == "ok", (trial.error, trial.stderr)
    return trial.answer.strip()


def program(path, text):
    write(path, text).chmod(0o755)
    return Path(path).resolve()


def new_venv(folder):
    """Its site-packages."""
    venv.create(folder, symlinks=True)
    return next(Path(folder).resolve().glob("lib/python*/site-packages"))


@pytest.fixture
def elsewhere(tmp_path_factory):
    return tmp_path_factory.mktemp("elsewhere")


@pytest.fixture
def first_on_path(monkeypatch):
    return lambda folder: monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def test_a_script_gets_what_it_imports_from_beside_it_and_nothing_else():
    code = """
        import importlib, os, pydantic, helper
        from tools.search import WORD

        def later():
            import lazy

        later(), importlib.import_module("by_name")
        print(helper.WORD, WORD, *sorted(os.listdir(os.path.dirname(__file__))))
    """
    write("agent.py", code)
    write("helper.py", "from deeper import WORD")
    write("deeper.py", "WORD = 'deep'")
    write(
        "tools/search.py", "import pathlib, shared; WORD = pathlib.Path(__file__).with_name('w').read_text()"
    )
    write("tools/w", "data")
    for name in ("lazy.py", "by_name.py", "shared.py", "answers.py", "os/answers.txt"):
        write(name, "")
    seen = "deep data agent.py by_name.py deeper.py helper.py lazy.py shared.py tools"
    assert answer_of(sys.executable, "-B", "agent.py") == seen


def test_imports_are_read_from_a_script_that_this_python_cannot_parse():
    source = "import one, two.three\nnew syntax !\nfrom .four import (\n five,\n)\nimport ?"
    assert list(python_imports(source)) == [(0, "one"), (0, "two.three"), (1, "four.five")]


@pytest.mark.parametrize("folder", [".venv", "."])
def test_a_venv_beside_the_suite(folder):
    write(new_venv(folder) / "installed.py", "print('ok')")
    assert answer_of(f"{folder}/bin/python", "-m", "installed") == "ok"


@pytest.mark.parametrize("style", ["pth", "finder"])
def test_an_editable_install(elsewhere, style):
    site, project = new_venv(elsewhere / "venv"), elsewhere / "project"
    write(project / "mine/__init__.py", "WORD = 'ok'")
    write(project / ".env", "KEY=1")
    if style == "pth":
        write(site / "mine.pth", str(project))
    else:
        finder = f"""
            import os, sys
            MAPPING = {{'mine': '{project}/mine'}}
            sys.path.append(os.path.dirname(MAPPING['mine']))
        """
        write(site / "__editable___mine_finder.py", finder)
        write(site / "__editable__.mine.pth", "import __editable___mine_finder")
    code = f"import mine, os; print(mine.WORD, os.path.isfile('{project}/.env'))"
    assert (
        answer_of(program(elsewhere / "venv/bin/mine", f"#!{elsewhere}/venv/bin/python\n{code}"))
        == "ok False"
    )


@pytest.mark.parametrize("suite_folder", [".", "evals", "mine/evals"])
def test_an_editable_project_that_holds_the_suite(here, elsewhere, monkeypatch, suite_folder):
    write(new_venv(elsewhere) / "mine.pth", str(here))
    answers = write(f"{suite_folder}/answers.txt", "").resolve()
    write("mine/__init__.py", "")
    write("mine/words.py", "WORD = 'ok'")
    write("mine/cli.py", f"import os; from .words import WORD; print(WORD, os.path.exists('{answers}'))")
    command = program(elsewhere / "bin/mine", f"#!{elsewhere}/bin/python\nimport mine.cli")
    monkeypatch.chdir(suite_folder)
    assert answer_of(command) == answer_of(elsewhere / "bin/python", "-m", "mine.cli") == "ok False"


def test_a_version_managers_shim(elsewhere, first_on_path):
    write(new_venv(elsewhere / "versions/3") / "installed.py", "print('ok')")
    program(elsewhere / "libexec/manager", f'#!/bin/sh\nexec {elsewhere}/versions/3/bin/python "$@"')
    program(elsewhere / "shims/python", f'#!/bin/sh\nexec {elsewhere}/libexec/manager "$@"')
    first_on_path(elsewhere / "shims")
    write("agent.py", "import installed")
    assert answer_of("python", "agent.py") == "ok"


def test_a_shebang_script_reached_through_a_link(elsewhere, first_on_path):
    write(new_venv(elsewhere / "venv") / "installed.py", "WORD = 'ok'")
    first_on_path(elsewhere / "venv/bin")
    write(elsewhere / "code/helper.py", "from installed import WORD")
    Path("agent").symlink_to(
        program(elsewhere / "code/agent", "#!/usr/bin/env python3\nimport helper; print(helper.WORD)")
    )
    assert answer_of("./agent") == "ok"


def test_a_shell_wrapper_and_a_named_file(elsewhere, first_on_path):
    program(elsewhere / "shout", "#!/bin/sh\ntr a-z A-Z")
    first_on_path(elsewhere)
    write("settings.txt", "ok")
    write("helper.py", "def read(name): return open(name).read()")
    write("agent.py", "import helper, sys; print(helper.read(sys.argv[1]))")
    program("run.sh", '#!/bin/sh\npython3 "$(dirname "$0")/agent.py" "$1" | shout')
    assert answer_of("./run.sh", "settings.txt") == "OK"


def test_a_script_above_the_suite(monkeypatch):
    write("agents/agent.sh", 'cat "$1"')
    write("agents/settings.txt", "ok")
    monkeypatch.chdir(write("evals/empty", "").parent)
    assert answer_of("sh", "../agents/agent.sh", "../agents/settings.txt") == "ok"


def test_pythonpath(elsewhere):
    write(elsewhere / "mine.py", "print('ok')")
    assert answer_of(sys.executable, "-m", "mine", env={"PYTHONPATH": str(elsewhere)}) == "ok"


@needs_node
def test_a_cli_installed_by_npm(elsewhere, first_on_path):
    write(elsewhere / "lib/node_modules/words/index.js", "module.exports = 'ok'")
    program(elsewhere / "lib/node_modules/mine/cli.js", "#!/usr/bin/env node\nconsole.log(require('words'))")
    (elsewhere / "bin").mkdir()
    (elsewhere / "bin/mine").symlink_to("../lib/node_modules/mine/cli.js")
    first_on_path(elsewhere / "bin")
    assert answer_of("mine") == "ok"


@needs_node
def test_a_node_script_beside_the_suite():
    write("package.json", '{"type": "module"}')
    write("node_modules/words/index.js", "module.exports = 'ok'")
    write("lib/say.js", "import word from 'words'; console.log(word)")
    write("agent.js", "import './lib/say.js'")
    assert answer_of("node", "agent.js") == "ok"


@pytest.mark.parametrize("code", ["open(__file__ + '.txt')", "import os; os.environ['WANTED']"])
def test_a_failure_for_want_of_something_says_how_to_give_it(monkeypatch, code):
    monkeypatch.setenv("WANTED", "1")
    write("agent.py.txt", "")
    write("agent.py", code)
    agent = {"command": [sys.executable, "agent.py"]}
    assert HINT in trial_of(agent).error
    assert trial_of(agent, sandbox={"mounts": ["agent.py.txt"], "env": ["WANTED"]}).status == "ok"
