"""Formats from other packages: found by their entry points, and checked when they load and as they read."""

import sys
import textwrap

import pytest

from tests.formats.samples import TABLE, codes, write
from trialbook.api.load import load, load_trials
from trialbook.formats.base import Format
from trialbook.records.errors import TrialbookError
from trialbook.records.registry import FORMATS

IMPORTS = """
import polars as pl
from trialbook.formats.base import Format, Found
from trialbook.records.trial import Step, Trial, Verdict
"""
ACME = """
class Acme(Format):
    name = "acme"
    description = "Acme's logs"
    def detect(self, file): return file.suffix == ".acme"
    def read(self, file, reading): yield Found(Trial("s", "t", passed=True))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a module as a plug-in, and returns a log for it."""

    def install(source, entry="acme = acme:Acme"):
        site = tmp_path / "site"
        write(site / "acme.py", IMPORTS + textwrap.dedent(source))
        write(site / "acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")
        write(site / "acme-1.dist-info/entry_points.txt", f"[trialbook.formats]\n{entry}\n")
        monkeypatch.syspath_prepend(site)
        FORMATS.refresh()
        return write(tmp_path / "logs/run.acme", "a b")

    yield install
    sys.modules.pop("acme", None)
    FORMATS.refresh()


def test_each_built_in_format_declares_its_name_and_description():
    for name in FORMATS.built_in:
        assert isinstance(FORMATS[name], Format)
        assert FORMATS[name].name == name
        assert FORMATS[name].description


def test_a_subclass_is_found_by_its_entry_point(install):
    table = load(install(ACME))
    assert table.frame.select("system", "task", "passed").rows() == [("s", "t", True)]
    assert table.sources[0].format == "acme"


@pytest.mark.parametrize("entry", ["acme = acme", "junit = acme"])
def test_a_module_with_name_detect_and_read_is_a_format(install, tmp_path, entry):
    source = """
    NAME = "acme"
    def detect(file):
        return "acme_case" in file.keys
    def read(file, reading):
        for _line, record in file.records(dict, reading.notices):
            yield Found(Trial(record["agent"], record["acme_case"], passed=record["ok"]), id=record["uuid"])
    """
    install(source, entry)
    log = write(tmp_path / "log.jsonl", [{"agent": "s", "acme_case": "t", "ok": True, "uuid": "u"}] * 2)
    assert load(log).frame.select("system", "task", "passed").rows() == [("s", "t", True)]


@pytest.mark.parametrize("base", ["", "(Format)"])
def test_an_object_with_prepare_sees_all_files_first_and_has_its_scores_scaled(install, base):
    source = f"""
    class Acme{base}:
        NAME = "acme"
        def detect(self, file): return file.suffix == ".acme"
        def prepare(self, file, reading): reading.shared[file.name] = 1
        def read(self, file, reading): yield Found(Trial("s", file.stem, reward=5 + len(reading.shared)))
    ACME = Acme()
    """
    log = install(source, "acme = acme:ACME")
    write(log.with_name("other.acme"), "c")
    table = load(log.parent)
    assert table.frame["reward"].to_list() == pytest.approx([0.7, 0.7])
    assert "score-range" in codes(table)


def test_steps_may_be_fetched_only_when_they_are_wanted(install):
    more = """    loads_details = True
    def load_details(self, file, row, reading): return Trial("s", row["task"], steps=[Step("tool", "x")])
    """
    (trial,) = load_trials(install(ACME + more))
    assert [step.name for step in trial.steps] == ["x"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("del Acme.name", "it has no name"),
        ("del Acme.read", r"no method read\(file, reading\)"),
        ("Acme.detect = lambda self: True", r"cannot be called as detect\(file\)"),
        ("Acme.spans_files = 'yes'", "'spans_files' is 'yes', and must be a bool"),
        ("Acme.spans_files = True", "no method prepare"),
        ("Acme.prepare = lambda *all: None", "only if it declares spans_files"),
        ("async def read(self, file, reading): yield\nAcme.read = read", "must not be async"),
        ("import no_such_module", "no_such_module"),
    ],
)
def test_a_faulty_plug_in_is_refused_when_it_loads(install, change, message):
    with pytest.raises(TrialbookError, match=f"plug-in 'acme'.*cannot be loaded.*{message}"):
        load(install(ACME + change))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("[Found(Trial('s', 't', reward=7))]", "7.0 as 'reward' of task 't', which must lie in 0..1"),
        ("[Found(Trial('s', 't', reward='high'))]", "'high' as 'reward'.*float"),
        ("[Found(Trial('s', 't', passed='yes'))]", "'yes' as 'passed'.*bool"),
        ("[Found(Trial('s', 5, passed=True))]", "5 as 'task'.*str"),
        ("[Found(Trial('s', None, passed=True))]", "no task"),
        ("[Found(Trial('s', 't', status='fine'))]", "'fine' as 'status'.*one of ok, timeout"),
        ("[Found(Trial('s', 't', seconds=-1))]", "'seconds'.*must not be negative"),
        ("[Found(Trial('s', 't', steps_total=1, steps_correct=2))]", "more than 'steps_total'"),
        ("[Found(Trial('s', 't', verdicts=[Verdict('c', 'no')]))]", "'no' as a verdict's 'met'"),
        ("[Found(Trial('s', 't', steps=['look']))]", "must be a Step"),
        ("[Found(Trial('s', 't'), id=3)]", "3 as 'Found.id'"),
        ("[Trial('s', 't')]", "must be a Found"),
        ("None", "returned None"),
        ("[pl.DataFrame({'task': ['t'], 'reward': [7]})]", "must lie in 0..1"),
        ("[pl.DataFrame({'task': ['t'], 'reward': ['high']})]", "'reward' the type String"),
        ("[pl.DataFrame({'task': ['t'], 'passed': [0.5]})]", "0.5 in the column 'passed'"),
        ("{}['score']", r"failed in 'read' \(KeyError: 'score'\)"),
    ],
)
def test_what_a_plug_in_yields_is_checked(install, given, message):
    with pytest.raises(TrialbookError, match=rf"run\.acme: the format plug-in 'acme' .*{message}"):
        load(install(f"{ACME}Acme.read = lambda *all: {given}"))


def test_an_exception_in_detect_names_the_plug_in_and_the_file(install, cli, tmp_path):
    install(f"{ACME}Acme.detect = lambda *all: 1 / 0")
    ran = cli("score", write(tmp_path / "t.csv", TABLE))
    assert ran.code == 2
    assert "t.csv: the format plug-in 'acme' failed in 'detect' (ZeroDivisionError" in ran.err


def test_a_file_that_a_plug_in_misreads_can_be_skipped(install):
    log = install(f"{ACME}Acme.read = lambda *all: [Found(Trial('s', 't', seconds=-1))]")
    write(log.with_name("t.csv"), TABLE)
    table = load(log.parent, skip_bad=True)
    assert (table.frame.height, codes(table)) == (3, ["skipped-file"])
