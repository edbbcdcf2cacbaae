"""People's labels."""

import csv
import io
import json
import shutil
from collections import Counter
from pathlib import Path

import openpyxl
import pytest

import trialbook
from tests.grading.judges.judged import codes, judge_at, suite_of, value, verdict
from tests.runs import serving, write
from trialbook.api.grade import grade
from trialbook.api.load import load_labels
from trialbook.grading.identity import Question
from trialbook.grading.judges.samples import draw, items
from trialbook.records.trial import Verdict

CRITERIA = [{"id": "p", "judge": "It is polite"}, {"id": "q", "judge": "It is true"}, {"contains": "answer"}]


def agent(prompt):
    assert prompt != "crash"
    return f"=answer to {prompt} é\x1b[2J"


@pytest.fixture
def suite(here):
    with serving(verdict(True, "The judge's reason")) as server:
        suite = suite_of(judge_at(server), ["one", "two", "three", "four", "crash"], CRITERIA, agent)
        suite["systems"][0] |= {"name": "acme", "model": "acme-1"}
        trialbook.run(suite, book="b.db")
        yield suite


@pytest.fixture
def label(suite, cli, monkeypatch):
    def run(typed, *flags, asking=("--judged-only",)):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        return cli("label", "b.db", *asking, *flags)

    return run


def labels_of(person):
    return load_labels("b.db").frame.filter(judge=person).select("task", "criterion", "met").rows()


def test_a_person_labels_whole_trials_blind_and_goes_on_where_they_stopped(label):
    ran = label("what\ny\nb\nn too curt\ny\nn\n", "--sample", 2, "--seed", 7)
    assert "has labelled 1 of 2 sampled trials" in ran.err
    assert "  | =answer to" in ran.out
    assert not any(hidden in ran.out for hidden in ("acme", "judge's reason", "\x1b"))
    ran = label("y\n")
    assert (ran.out.count("Criterion:"), "has labelled 2 of 2" in ran.err) == (1, True)
    assert [(criterion, met) for _, criterion, met in labels_of("human")] == [("p", False), ("q", True)] * 2
    (sample,) = load_labels("b.db").sources[0].about["label_samples"]
    assert sample == {"method": "random", "seed": 7, "size": 2, "population": 4, "drawn": sample["drawn"]}


def test_every_criterion_is_asked_and_a_skipped_check_stays_as_code_decided(label):
    ran = label("y\ny\nn\ny\ny\ns\n", "--sample", 2, asking=())
    assert ran.out.count('Criterion: The answer contains "answer".') == 2
    assert ("Steps:" in ran.out, "has labelled 2 of 2" in ran.err) == (False, True)
    assert value(trialbook.score(trialbook.load("b.db", judge="human"))) == 3 / 5


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"not_matches": r"\d{16}"}, r'The answer does not match the pattern "\d{16}".'),
        ({"file": "a.txt"}, "The file a.txt exists."),
        ({"equals": "Yes", "ignore_case": True}, 'The answer is "Yes", in any letter case.'),
        (
            {"file": "r.json", "json_path": "total", "number": 19.9, "tolerance": 0.005},
            "The value at total in the file r.json gives the number 19.9, within 0.005.",
        ),
        ({"steps": [{"tool": "find"}, {"tool": "pay", "args": {"id": 1}}]}, 'find, then pay with {"id": 1}.'),
        ({"python": "checks:fits", "digest": "0"}, "The work meets 'c', which a program checks."),
    ],
)
def test_a_check_is_put_in_words(parts, said):
    assert said in Question.of(Verdict("c", None, wording=json.dumps(parts))).statement


def test_labels_count_only_when_asked_for_and_a_part_is_called_a_part(label):
    label("n\nn\n", "--sample", 1)
    assert value(trialbook.score("b.db")) == 4 / 5
    theirs = trialbook.score(trialbook.load("b.db", judge="human"))
    assert (value(theirs), "partly-labelled" in codes(theirs)) == (3 / 5, True)


def test_a_second_person_gets_the_same_sample_and_a_larger_one_adds_to_it(label):
    label("y\n" * 4, "--sample", 2)
    label("n\n" * 6, "--name", "ann", asking=())
    assert {row[0] for row in labels_of("human")} == {row[0] for row in labels_of("human:ann")}
    assert len(labels_of("human:ann")) == 6
    assert "The sample is 4 of 4 trials" in label("y\n" * 4, "--sample", 99).err
    assert len(labels_of("human")) == 8


def test_each_trial_is_as_likely_to_be_drawn(suite):
    drawn = Counter()
    for seed in range(40):
        draw(copy := Path(shutil.copy("b.db", "copy.db")), 1, seed)
        drawn.update(item.asks[0].trial_id for item in items(copy, "human", False))
    assert len(drawn) == 4
    assert min(drawn.values()) >= 5


def filled(path, *answers):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with Path("filled.csv").open("w", encoding="utf-8", newline="") as file:
        sheet = csv.DictWriter(file, list(rows[0]), delimiter=";")
        sheet.writeheader()
        sheet.writerows(reversed([{**row, "met": met} for row, met in zip(rows, answers, strict=True)]))
    return rows


def test_labels_go_out_and_come_back_as_csv(label):
    label("", "--sample", 2, "--export", "out.csv")
    rows = filled("out.csv", "yes", "FALSCH", "", "1")
    assert list(rows[0]) == ["item", "task", "answer", "criterion", "met", "reason", "key"]
    assert (rows[0]["answer"][:8], rows[0]["met"]) == ("'=answer", "")
    assert "Stored 3 new labels" in label("", "--import", "filled.csv").err
    assert "Stored 0 new labels" in label("", "--import", "filled.csv").err
    tasks = {"one": "t0", "two": "t1", "three": "t2", "four": "t3"}
    first, second = tasks[rows[0]["task"]], tasks[rows[2]["task"]]
    assert set(labels_of("human")) == {(first, "p", True), (first, "q", False), (second, "q", True)}
    assert "may hold someone's labels" in label("", "--export", "out.csv").err


def test_labels_go_out_and_come_back_as_xlsx(label):
    label("", "--sample", 1, "--export", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    assert book.active["C2"].data_type == "s"
    book.active["E2"], book.active["E3"] = True, 0
    book.save("out.xlsx")
    label("", "--import", "out.xlsx", "--name", "ann")
    assert [row[1:] for row in labels_of("human:ann")] == [("p", True), ("q", False)]


def test_a_long_answer_is_whole_in_csv_and_marked_where_xlsx_cuts_it(cli):
    trialbook.run(suite_of([], ["go"], [{"contains": "x"}], lambda prompt: "x" * 200_000), book="b.db")
    assert "1 cell had to be cut short" in cli("label", "b.db", "-o", "out.xlsx").err
    cli("label", "b.db", "-o", "out.csv")
    text = Path("out.csv").read_text()
    assert "x" * 200_000 in text
    write("out.csv", text.replace(",,,k", ",no,,k"))
    assert "Stored 1 new label" in cli("label", "b.db", "--import", "out.csv").err


def test_a_sheet_with_a_mistake_stores_nothing(label):
    label("", "--sample", 1, "--export", "out.csv")
    filled("out.csv", "maybe", "yes")
    write("own.csv", "task,criterion,met\nt0,p,yes\n")
    for name, told in [
        ("filled.csv", "filled.csv, line 3: under 'met', 'maybe' is neither true nor false"),
        ("out.csv", "holds no labels"),
        ("own.csv", "line 2: this row has no 'key'"),
    ]:
        ran = label("", "--import", name)
        assert (ran.code, told in ran.err) == (2, True), ran.err
    assert labels_of("human") == []


def test_labels_on_an_earlier_wording_no_longer_count(suite, label):
    label("", "--sample", 1, "--export", "out.csv")
    filled("out.csv", "yes", "yes")
    label("", "--import", "filled.csv")
    criteria = [{"id": "p", "judge": "It is very polite"}, *CRITERIA[1:]]
    graded = grade(
        "b.db", suite={**suite, "tasks": [{**task, "criteria": criteria} for task in suite["tasks"]]}
    )
    assert "labels-set-aside" in codes(graded)
    assert [row[1] for row in labels_of("human")] == ["q"]
    assert "has been reworded since" in label("", "--import", "filled.csv").err


def test_a_label_table_beside_a_book_speaks_of_the_books_trials(suite):
    write("own.csv", "system,task,trial,criterion,judge,met\nacme,t0,1,p,human,no\n")
    labels = load_labels("b.db", "own.csv").frame.filter(task="t0", criterion="p")
    assert labels.select("system", "trial", "judge").rows() == [("acme", 1, "a"), ("acme", 1, "human")]


def test_in_a_label_table_no_trial_passes_for_want_of_the_chosen_judges_verdict(label, cli):
    label("y\ny\ny\ny\ns\ns\n", "--sample", 2, asking=())
    cli("export", "b.db", "--what", "labels", "-o", "labels.csv")
    theirs = trialbook.score(trialbook.load("labels.csv", judge="human"))
    assert (theirs.systems[0].trials, value(theirs), "partly-labelled" in codes(theirs)) == (2, 1 / 2, True)
    assert trialbook.load("labels.csv", judge="a").frame["criteria"].list.len().to_list() == [3] * 4
