"""A criterion keeps its identity through cosmetic edits, also in books that the first release wrote."""

import ast
import gzip
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import trialbook
from tests.conftest import ROOT
from tests.runs import write
from trialbook.book.database import reading
from trialbook.book.reading import read_header, read_trials
from trialbook.book.verdicts import count_labels
from trialbook.grading.fingerprints import Fingerprints, own_checks, source_digest, syntax_digest
from trialbook.suite.code import SuiteCode
from trialbook.suite.values import reference_name

RELEASED = Path(__file__).parent / "released"
STARTERS = ("errands", "engineering", "professional")
CODE = ("released_checks.py", "script.py", "hidden_source.py")


def released(name):
    Path("b.db").write_bytes(gzip.decompress((RELEASED / f"{name}.db.gz").read_bytes()))
    assert labels()
    return labels()


def labels():
    with reading(Path("b.db")) as db:
        return count_labels(db)


def verdicts():
    return [(v.criterion, v.wording, v.met, v.reason) for t in read_trials(Path("b.db")) for v in t.verdicts]


def regraded(suite="suite.yaml"):
    """The number of verdicts that were given again."""
    graded = trialbook.grade("b.db", suite=suite)
    assert "not-graded-again" not in [notice.code for notice in graded.warnings]
    return sum(work.verdicts + work.undecided for work in graded.work)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def add_comments(names=CODE):
    for name in names:
        Path(name).write_text(f'"""A docstring."""\n# A comment.\n\n{Path(name).read_text()}\n')
    edit("released_checks.py", "size(answer) >= least", "(\n        size(answer) >= least  # Why.\n    )")


@pytest.fixture
def suite(here):
    shutil.copytree(RELEASED / "suite", here, dirs_exist_ok=True)


def commit_as_the_books():
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (["init"], ["add", *CODE], ["commit", "-m", "first"], ["rev-parse", "HEAD"]):
        said = subprocess.run([*git, *words], capture_output=True, text=True, check=True).stdout
    with closing(sqlite3.connect("b.db")) as db, db:
        db.execute("UPDATE header SET value = ? WHERE key = 'git_commit'", (json.dumps(said.strip()),))


def test_a_released_book_keeps_its_verdicts_and_labels_until_the_code_really_changes(suite):
    had, before = released("suite"), verdicts()
    assert regraded() == 0
    add_comments()
    assert (regraded(), labels()) == (1, had - 1)  # Only the check that reads the script as a `file`.
    assert [verdict[0] for verdict in verdicts() if verdict not in before] == ["exists"]
    edit("released_checks.py", "len(answer)", "len(answer) + 50")
    assert (regraded(), labels()) == (3, had - 4)
    edit("script.py", "total", "sum")
    assert regraded() == 1
    edit("hidden_source.py", "total", "sum")
    assert regraded() == 5  # Every check of the task that can read the grader's file.


def test_a_resume_is_enough_to_have_seen_a_released_book(suite):
    had = released("suite")
    trialbook.run("suite.yaml", book="b.db", resume=True)
    add_comments(CODE[:2])
    assert (regraded(), labels()) == (0, had)


@pytest.mark.parametrize(("in_git", "also", "again"), [(True, "", 0), (True, " + 1", 3), (False, "", 4)])
def test_only_git_can_prove_that_an_earlier_edit_was_cosmetic(suite, in_git, also, again):
    had = released("suite")
    if in_git:
        commit_as_the_books()
    add_comments(CODE[:2])
    edit("released_checks.py", "len(answer)", f"len(answer){also}")
    assert (regraded(), labels()) == (again, had - again)


@pytest.mark.parametrize(("added", "noticed"), [("# A comment.\n", False), ("LIMIT = 1\n", True)])
def test_a_resume_notices_changed_code_and_not_a_comment(suite, added, noticed):
    trialbook.run("suite.yaml", book="b.db")
    with closing(sqlite3.connect("b.db")) as db, db:
        db.execute("UPDATE trials SET status = 'infra_error' WHERE task = 'two'")
    edit("released_checks.py", "def size", f"{added}def size")
    trialbook.run("suite.yaml", book="b.db", resume=True, retry_errors=True)
    assert ("code-changed" in read_header(Path("b.db")).notices) == noticed
    assert regraded() == (2 if noticed else 0)


@pytest.mark.parametrize("name", STARTERS)
def test_a_starter_keeps_the_wordings_and_verdicts_of_its_released_book_unless_revised(here, name):
    had, before, suite = released(name), verdicts(), trialbook.starter(name)
    revised = {
        key.partition(":")[2].replace("_", "-") for key, now in own_checks().items() if now == "revision 2"
    }
    graded = trialbook.grade("b.db", suite=suite)
    # The errands' checks look at a state that no book holds.
    assert ("not-graded-again" in [notice.code for notice in graded.warnings]) == (name == "errands")
    if name == "engineering":
        assert (sum(work.verdicts for work in graded.work), labels()) == (0, had)
    Path("b.db").unlink()
    trialbook.run(suite, book="b.db", trials=1, system=suite["systems"][-1]["name"])
    for old, new in zip(before, verdicts(), strict=True):
        assert (new[0] == old[0] and new[2] >= old[2]) if old[0] in revised else new[:3] == old[:3]


@pytest.mark.parametrize("name", STARTERS)
def test_a_released_book_of_a_starter_resumes(here, name):
    released(name)
    with closing(sqlite3.connect("b.db")) as db, db:
        db.execute("UPDATE trials SET status = 'infra_error' WHERE id = 1")
    run = trialbook.run(trialbook.starter(name), book="b.db", resume=True, retry_errors=True)
    assert set(run.table.frame["status"]) == {"ok"}


def test_a_released_harbor_book_keeps_its_labels(here):
    shutil.copytree(RELEASED / "harbor", "harbor")
    had = released("harbor")
    assert (regraded(trialbook.harbor("harbor", "oracle")), labels()) == (0, had)


def test_every_check_of_ours_has_a_fixed_fingerprint(here):
    suites = [*map(trialbook.starter, STARTERS), trialbook.harbor(RELEASED / "harbor", "nop")]
    code = SuiteCode(here)
    used = {c["python"] for suite in suites for task in suite["tasks"] for c in task["criteria"]}
    assert {reference_name(code.function(each)) for each in used} == own_checks().keys()


#: The code that decides in our own checks, and its digest when `own_checks.json` was last found right.
REVIEWED = {
    "starters/verdicts.py": "b0c7780e57b4d6bc",
    "starters/errands/*.py": "3e72b6dcaaaa4255",
    "starters/engineering/*.py": "612aa3dc576eadc6",
    "starters/professional/*.py": "4818ec494513feec",
    "adapters/harbor/rewards.py": "91ff8110b05ef63f",
    "adapters/harbor/trials.py": "830af6b7100a1491",
}


def digest_of(pattern):
    trees = [ast.parse(path.read_bytes()) for path in sorted((ROOT / "src/trialbook").glob(pattern))]
    body = [node for tree in trees for node in tree.body if not isinstance(node, ast.Import | ast.ImportFrom)]
    return syntax_digest(ast.Module(body, []))


def test_a_change_to_our_own_checks_is_reviewed():
    assert {pattern: digest_of(pattern) for pattern in REVIEWED} == REVIEWED, (
        "If a check now decides differently, give it a new fingerprint in grading/own_checks.json. "
        "In any case, put the new digest in REVIEWED."
    )


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("x = f(a, b)", "x = f(\n  a,  # first\n  (b),\n)", True),
        ("x = 'a' \"b\"; y = 0x10", "x = u'ab'\ny = 16", True),
        ("def f():\n  '''Says.'''", "def f():\n    pass", True),
        ("x = f'a{b}' 'c'", 'x = f"a{ b }c"', True),
        ("x = 1", "x = True", False),
        ("x = 1", "x = 1.0", False),
        ("x = '# a'", "x = '# b'", False),
        ("x = {**a, b: c}", "x = {a: b, **c}", False),
        ("def f(*, a=1, b): ...", "def f(*, a, b=1): ...", False),
        ("if a:\n  b\nc", "if a:\n  b\n  c", False),
        ("'one'\nask(__doc__)", "'two'\nask(__doc__)", False),
        ("'>>> 1'", "'>>> 2'", False),
    ],
)
def test_only_what_the_code_does_counts(one, other, same):
    assert (source_digest(one) == source_digest(other)) == same


SAMPLE = """
class A(B, c=1):
    @d
    async def f(self, a: int = 1, *b, c, **e) -> None:
        x: str = f"{a!r:>{c}.2f} é{b:}" "z"
        return [y async for y in b if (lambda: {**e})]
"""


def test_the_digest_is_the_same_in_every_version():
    assert source_digest(SAMPLE) == "6bb8318cab4043f3"


def test_two_lambdas_differ_and_keep_their_identity_in_another_layout(here):
    def fingerprints(text):
        write("lambdas.py", text)
        code = SuiteCode(here)
        return [Fingerprints(here, {}).of_function(code.function(f"lambdas:{name}")) for name in "ab"]

    first = fingerprints("a, b = lambda x: x == 1, lambda x: x == 2")
    assert first[0] != first[1]
    assert fingerprints("a, b = (\n    lambda x: x == 1,\n    lambda x: x == 2,\n)") == first


def test_a_comment_counts_in_a_file_that_a_command_only_reads(suite):
    edit("suite.yaml", "[python3, script.py]", "[cat, script.py]")
    trialbook.run("suite.yaml", book="b.db")
    add_comments(["script.py"])
    assert regraded() == 1
