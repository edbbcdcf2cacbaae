"""Every page is in both languages, with no English left in the German one."""

import gettext
import html
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import trialbook
from tests.viewer.viewing import fetch, served
from trialbook.analysis.audit.findings import Finding
from trialbook.analysis.figures import Figure
from trialbook.analysis.schemes import PUBLISHED
from trialbook.api.load import load_trials
from trialbook.cli.commands import COMMAND_GROUPS, WITHOUT_LANGUAGE
from trialbook.records.errors import ToolOutage, TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.records.registry import METRICS
from trialbook.records.trial import STATUSES
from trialbook.reporting import numbers, translation
from trialbook.reporting.sections.notices import notice_lines, notice_text
from trialbook.reporting.translation import using_language

WORD = r"(?<![\w-])[A-Za-z][\w+:-]*\w"
TRIALS = "x1.jsonl x2.jsonl"
COMMANDS = [
    f"diagnose {TRIALS}",
    f"score {TRIALS}",
    f"score {TRIALS} --system 'gpt-5*' --scheme pass@2 --by domain",
    f"score {TRIALS} --system m3+h2 --scheme gated",
    f"score {TRIALS} --scheme all",
    f"show {TRIALS}",
    "show x3.db --task t0",
    "show x3.db --task t1",
    f"bridge {TRIALS} --from reward --via gated --to pass^2",
    f"bridge {TRIALS} --from pass@2 --to pass@1,errors=exclude --system m3+h2",
    f"compare {TRIALS}",
    f"compare {TRIALS} --system 'gpt-5*'",
    "prefer x3.db x7.db --judge j1 --openai http://127.0.0.1:1/v1",
    f"history {TRIALS}",
    "check x3.db --min pass@1=99% --max-cost 5 --baseline x3.db",
    f"choose {TRIALS}",
    "choose --direct 50s --brief 15s --pass-rate 80% --agent-seconds 20",
    f"plan {TRIALS} --system 'gpt-5*' --gap 5%",
    "plan --rate 70% --gap 10% --trials 3 --cost 0.04",
    f"audit {TRIALS}",
    "audit x3.db",
    f"judges {TRIALS}",
    "calc --rate 80% --k 3",
    "calc --events 504 --among 320e6",
    "grade x3.db --suite x4.json",
    "run x4.json --dry-run",
    "run x4.json --book x5.db --limit 2",
    f"report {TRIALS} -o -",
    pytest.param("demo --book x6.db", marks=pytest.mark.slow),
]

#: Words that are the same in every language: what a user types, units, and what Babel itself supplies.
KEPT = {
    "ToolOutage",
    *("trialbook", "pass", "k", "s", "ms", "min", "p", "und", "tau", "gated-reward", "TTC"),
    *("human", "openai", "anthropic", "finance", "law", "errors", "exclude"),
    *("careful", "chatty", "hasty", "starter:errands", "my_agent:solve"),
    *(kind.code for kind in Finding.__subclasses__()),
    *STATUSES,
    *PUBLISHED,
    *METRICS.built_in,
    *(METRICS[key].label for key in METRICS.built_in),
}


def agent(prompt, trial):
    trial.step("w1", input={"q1": 1}, output="a1")
    if prompt == "p0":
        raise ToolOutage("e1")
    return "a1" if prompt == "p2" else "a2"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Data that fills every section. Each name has a digit, which tells it from a word."""
    folder = tmp_path_factory.mktemp("languages")
    random, trials, labels = np.random.default_rng(1), [], []
    for at, (model, harness) in enumerate(
        [("gpt-5", "h1"), ("gpt-5", "h2"), ("claude-4", "h1"), ("m3", "h2")]
    ):
        for task in range(at > 2, 16):
            for trial in (1, 2):
                key = {"system": f"{model}+{harness}", "task": f"t{task}", "trial": trial}
                met = [bool(each) for each in random.random(2) < 0.85 - at / 10]
                criteria = [{"id": f"k{n}", "met": met[n], "gate": not n, "judge": "gpt-4o"} for n in (0, 1)]
                trials.append(
                    key
                    | {"model": model, "harness": harness, "criteria": criteria, "domain": f"d{task % 2}"}
                    | {"cost_usd": 1500.5 / (at + 1) if at < 3 else None, "seconds": 2.5 + task}
                    | {"faults": 1, "fault_kinds": ("timeout", "rate_limit")[task % 2], "interventions": 0}
                    | {"steps_total": 4, "steps_correct": 3, "split": f"s{task // 8}"}
                    | {"status": {(0, 1): "refused", (1, 1): "infra_error"}.get((task, trial), "ok")}
                )
                labels += [
                    key | {"criterion": f"k{n}", "judge": judge, "met": met[n] != (random.random() < 0.1)}
                    for judge in ("human:u1", "claude-3")
                    for n in (0, 1)
                ]
    for name, table in {"x1.jsonl": trials, "x2.jsonl": labels}.items():
        (folder / name).write_text("\n".join(map(json.dumps, table)))
    criteria = [{"id": "k1", "contains": "a1", "gate": True}, {"id": "k2", "contains": "a2", "weight": -1}]
    suite = {
        "name": "n1",
        "systems": [{"name": "s1", "agent": {"python": f"{__name__}:agent"}}],
        "tasks": [{"id": f"t{at}", "prompt": f"p{at}", "criteria": criteria} for at in range(3)],
        "trials": 2,
    }
    (folder / "x4.json").write_text(json.dumps(suite))
    trialbook.run(folder / "x4.json", book=folder / "x3.db")
    trialbook.run(suite | {"systems": [suite["systems"][0] | {"name": "s2"}]}, book=folder / "x7.db")
    return folder


@pytest.fixture
def data(folder, here):
    for file in folder.glob("x*"):
        (here / file.name).write_bytes(file.read_bytes())


class Pseudo(gettext.NullTranslations):
    """German with every letter replaced. A word that survives on a page never went through the catalogue."""

    def __init__(self, german):
        super().__init__()
        self._entries = german._catalog

    def gettext(self, message):
        return self._masked(message, message)

    def ngettext(self, one, many, count):
        return self._masked((one, int(count != 1)), one)

    def pgettext(self, context, message):
        return self._masked(f"{context}\x04{message}", message)

    def _masked(self, key, english):
        if key not in self._entries:
            return english
        return re.sub(r"(\{.*?\})|[^\W\d]", lambda found: found[1] or "¤", self._entries[key])


@pytest.fixture
def pseudo(monkeypatch):
    real = translation._catalogue
    monkeypatch.setattr(
        translation, "_catalogue", lambda code: Pseudo(real(code)) if code == "de" else real(code)
    )


@pytest.fixture(scope="module")
def recorded(folder):
    """The words of the book's errors and reasons, which a page shows as they were recorded."""
    trials = load_trials(folder / "x3.db")
    texts = [each.traceback or "" for each in trials] + [
        it.reason or "" for each in trials for it in each.verdicts
    ]
    return set(re.findall(WORD, " ".join(texts)))


def english_in(text, recorded=()):
    """The words and the numbers that are written the English way, each with some of the text before it."""
    text = re.sub(r"trialbook (show|run|diagnose)\b|show +--task", "", text)
    found = [word for word in re.finditer(WORD, text) if word[0] not in {*KEPT, *recorded}]
    found = [word for word in found if not re.search(r"\d|^(jsonl?|db|html)$", word[0])]
    found += re.finditer(r"\d%|\$\d|\d\.\d\d?\b(?!\.\d)", text.replace(trialbook.__version__, ""))
    return {word[0]: word.string[max(word.start() - 30, 0) : word.end() + 10] for word in found}


def text_of(page):
    """What a reader sees or hears, without what was recorded in a trial."""
    page = re.sub(r"<(style|script|pre)\b.*?</\1>", " ", page, flags=re.DOTALL)
    page = re.sub(r'<(small|code) translate="no">.*?</\1>', " ", page)
    spoken = re.findall(r'(?:aria-label|title|placeholder|data-text)="(.*?)"', page)
    return html.unescape(" ".join([re.sub(r"<[^>]+>", " ", page), *spoken]))


def test_the_commands_below_are_all_that_take_a_language():
    tried = {getattr(command, "values", [command])[0].split()[0] for command in COMMANDS}
    assert {*tried, "view", *WITHOUT_LANGUAGE} == {
        name for group in COMMAND_GROUPS.values() for name in group
    }


@pytest.mark.parametrize("command", COMMANDS)
def test_no_english_is_left_in_the_terminal(command, cli, data, pseudo, recorded):
    ran = cli(*shlex.split(command), "--lang", "de")
    assert ran.code in (0, 1) and "¤" in ran.out, ran.err
    if command.startswith("demo"):
        causes = (each.causes[0].label for each in trialbook.diagnose("x6.db").systems)
        recorded = set(re.findall(WORD, " ".join(causes))) - {"Missed"}
    elif not re.search("--task|--book x5", command):
        recorded = set()
    assert english_in(ran.out + ran.err, recorded) == {}


@pytest.mark.parametrize(
    "command", [f"{name} {TRIALS}" for name in ("score", "audit", "choose", "judges", "compare", "diagnose")]
)
def test_json_stays_in_english(command, cli, data):
    english, german = (cli(*shlex.split(command), "--json", "--lang", lang).json for lang in ("en", "de"))
    assert english == german


def test_no_english_is_left_in_the_report(data, pseudo):
    page = trialbook.report(TRIALS.split(), lang="de").to_html()
    sections = "leaderboard questions repeats schemes completion domains trials harnesses cost judges"
    sections += " causes failures"
    assert re.findall('<section id="(.*?)"', page) == ["verdict", *sections.split(), "notes"]
    assert english_in(text_of(page)) == {}
    page = trialbook.report("x3.db", lang="de").to_html()
    assert '<article class="entry' in page and english_in(text_of(page)) == {}


def test_no_english_is_left_in_the_viewer(data, pseudo, recorded):
    paths = [
        "/",
        "/?search=none1",
        "/causes",
        "/trials?id=1",
        "/trials?id=3&id=5",
        "/trials",
        "/trials?id=99",
        "/none",
    ]
    with using_language("de"), served("x3.db") as address:
        pages = [fetch(address, path)[1] for path in paths]
    for page in pages:
        assert '<html lang="de">' in page and english_in(text_of(page), recorded) == {}


def test_a_german_report_has_the_same_figures(data):
    made = trialbook.report(TRIALS.split())
    page = made.to_html("de")
    assert '<html lang="de">' in page and "1.500,50\u00a0$" in page and "<h2>Rangliste</h2>" in page
    agreement = trialbook.judges(TRIALS.split())["gpt-4o"].agreement.share.value
    assert f"{100 * agreement:.1f}\u00a0%".replace(".", ",") in page.partition('id="judges"')[2]
    assert "<h2>Leaderboard</h2>" in made.to_html()


def test_a_result_takes_a_language_in_python(data):
    result = trialbook.score("x3.db")
    for write in (result.to_text, result.to_markdown, result.to_html):
        assert "Ergebnis: 33,3\u00a0%" in write("de") and "Score: 33.3%" in write()
    with pytest.raises(TrialbookError, match="en, de"):
        result.to_markdown(lang="fr")


def test_each_language_writes_the_same_digits():
    def written(language):
        with using_language(language):
            figures = [numbers.percent(0.4234), numbers.points(-0.03, True), numbers.dollars(1234.5)]
            figures += [numbers.seconds(0.02), numbers.counted(2000, "trial"), numbers.p_equals(0.0001)]
            figures += [numbers.span(Figure(0.5, 0.25, 0.75, 4, 4)), numbers.listed("abcde", 2)]
            return " | ".join(figures).replace("\u00a0", " ")

    assert written("en") == (
        "42.3% | −3.0 points | $1,234.50 | 20.0 ms | 2,000 trials | p < 0.001 | 25.0% to 75.0% | "
        "a, b and 3 more"
    )
    assert written("de") == (
        "42,3 % | −3,0 Punkte | 1.234,50 $ | 20,0 ms | 2.000 Versuche | p < 0,001 | 25,0 % bis 75,0 % | "
        "a, b und 3 weitere"
    )


def test_a_warning_in_json_has_its_parameters(data):
    warnings = {each["code"]: each for each in trialbook.score("x1.jsonl").to_dict()["warnings"]}
    assert 4 in warnings["errors"]["params"].values()
    assert json.loads(json.dumps(warnings, allow_nan=False)) == warnings


def test_a_notice_that_a_book_holds_as_text_is_explained_in_german():
    stored, foreign = Notice("task-subset", "It covers 2 of 3 {tasks}."), Notice("other", "From a plug-in.")
    assert notice_text(stored) == stored.message
    with using_language("de"):
        assert notice_text(stored).startswith("Dieser Lauf umfasst nur einen Teil der Aufgaben.")
        assert notice_text(stored).endswith(f"„{stored.message}“") and notice_text(foreign) == foreign.message


def test_a_report_names_no_folder_and_cuts_a_long_list_of_notices():
    notices = [Notice("wrote", Message("Wrote {path}", path=Path(f"/home/a/{at}.csv"))) for at in range(8)]
    with using_language("de"):
        lines = list(notice_lines(notices, ["/home/a"]))
    assert lines[5:] == ["5.csv wurde geschrieben", "2 weitere Hinweise dieser Art sind ausgelassen."]
