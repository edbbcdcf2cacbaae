"""Labelling in the page, under `--label`."""

import html
import io
import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

import trialbook
from tests.api.test_asking import QUESTION, asked, log, reader
from tests.book.test_formats import BOOK, restore
from tests.browsing import MARKUP, chromium, visiting
from tests.grading.judges.judged import judge_at, says, suite_of, verdict
from tests.runs import serving, wait_until
from tests.viewer.books import trial, write_book
from tests.viewer.viewing import fetch, links, page_at, served, viewing
from trialbook.api.label import texts_of
from trialbook.api.load import load_labels, load_trials
from trialbook.book.lock import only_writer
from trialbook.book.writing import writing
from trialbook.grading.judges.samples import draw, items
from trialbook.records.transcript import Attachment, ChatMessage
from trialbook.records.trial import Step, Verdict
from trialbook.viewer.labeller import Labeller

pytestmark = pytest.mark.usefixtures("here")

CRITERIA = [
    {"id": "polite", "judge": "It is polite"},
    {"id": "clear", "judge": "It is clear", "scale": 5, "pass_at": 4},
    {"id": "said", "contains": "o"},
]
ANN = Labeller("human:ann")


@pytest.fixture
def book():
    def judge(request):
        rated = "It is clear" in request.json["messages"][-1]["content"]
        return says('{"reason": "The judge thinks so", "rating": 5}') if rated else verdict(True, "thinks so")

    with serving(judge) as server:
        suite = suite_of(judge_at(server), ["one", "two", "four", f"o {MARKUP}"], CRITERIA)
        suite["systems"][0] |= {"name": "acme", "model": "acme-1"}
        return trialbook.run(suite, book="b.db").book


@contextmanager
def browsing(address):
    with chromium() as browser, visiting(browser, address.partition("label")[0]) as page:
        page.goto(address)
        yield page


def saved(page):
    page.locator("#labels output", has_text="…").first.wait_for(state="detached")
    assert page.locator(".unsaved").count() == 0


def post(address, path, token=ANN.token, **filled):
    return fetch(address, path, "POST", json.dumps(filled), **{"X-Token": token})


def first_sampled(address):
    """The first open trial's address, its page, and the keys of its fields."""
    link = html.unescape(re.search(r'class="go" href="(.*?)"', page_at(address, "/label"))[1])
    page = page_at(address, link)
    return link, page, re.findall(r'data-key="(.*?)"', page)


def labels(path):
    rows = load_labels(path).frame.filter(judge=ANN.person)
    return rows.select("criterion", "met").rows()


def remarks(*paths):
    return [(a.kind, a.name, a.met, a.score, a.reason) for t in load_trials(*paths) for a in t.annotations]


def test_a_sample_is_labelled_blind_by_keyboard_and_the_terminal_goes_on_with_it(book, cli, monkeypatch):
    with viewing(book, "--label", "--name", "ann") as address, browsing(address) as page:
        assert "token=" in address and "token" not in page.url
        page.get_by_label("Size of the sample").fill("3")
        page.get_by_text("Draw a sample").click()
        page.get_by_text("Start labelling").click()
        page.get_by_text("1 of 3").wait_for()
        assert [word for word in ("acme", "thinks so", "passed") if word in page.content() + page.url] == []
        page.keyboard.type("n3")
        page.get_by_label("Reason").first.fill(f"Curt {MARKUP}")
        page.get_by_label("Note").fill("\nÄrger, yes")
        page.get_by_role("link", name="Next").click()
        page.get_by_text("2 of 3").wait_for()
        page.keyboard.type("y5nj")
        page.get_by_text("3 of 3").wait_for()
        page.get_by_role("link", name="Random sample").click()
        assert page.locator(".done").inner_text() == "human:ann has labelled 2 of 3 sampled trials."
        page.get_by_text("Go on labelling").click()
        for position in ("2 of 3", "1 of 3"):
            page.get_by_role("link", name="Previous").click()
            page.get_by_text(position).wait_for()
        assert page.locator("#labels :checked + span").all_inner_texts() == ["No", "3"]
        assert page.get_by_label("Reason").first.input_value() == f"Curt {MARKUP}"
        assert page.get_by_label("Note").input_value() == "Ärger, yes"
    given = [("polite", False), ("clear", False), ("polite", True), ("clear", True), ("said", False)]
    assert sorted(labels(book)) == sorted(given)
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n4\n"))
    ran = cli("label", book, "--name", "ann", "--judged-only")
    assert (ran.out.count("Criterion:"), "has labelled 3 of 3" in ran.err) == (2, True)


def test_hand_picked_labels_are_kept_apart_and_what_cannot_be_saved_is_tried_again(book):
    draw(book, 4, 1)
    with served(book, labeller=ANN) as address, chromium() as browser:
        page = browser.new_page()
        page.goto(f"{address}label?token={ANN.token}")
        page.goto(address + links(address)[0][1][1:])
        page.keyboard.press("n")
        page.get_by_label("Score").fill("1.5")
        page.locator(".unsaved").wait_for()
        page.get_by_label("Score").fill("0.25")
        page.get_by_text("Each criterion").click()
        page.get_by_role("group", name="It is clear").get_by_label("2").check()
        saved(page)
        with only_writer(book):
            page.get_by_label("Note").fill("Half a")
            page.get_by_text("Not saved. ").filter(has_text="another run is writing").wait_for()
        page.locator(".remark", has_text="Half a").wait_for()
        page.keyboard.type(" thought")
        saved(page)
        assert remarks(book) == [
            ("label", "overall", False, 0.25, None),
            ("label", "clear", False, 0.25, None),
            ("note", None, None, None, "Half a thought"),
        ]
        page.get_by_role("group", name="It is clear").get_by_label("Take this label back").click()
        saved(page)
        assert "has labelled 0 of 4" in page_at(address, "/label")
    assert (len(remarks(book)), labels(book)) == (2, [])
    assert trialbook.score(book).systems[0].score.value == 1


def test_only_the_token_writes_and_no_page_holds_it(book):
    draw(book, 2, 1)
    before = book.read_bytes()
    with served(book, labeller=ANN) as address:
        sampled, page, keys = first_sampled(address)
        picked = links(address)[0][1]
        paths = [sampled, picked, "/label?" + re.search(r"book=\w+", sampled)[0] + "&size=4"]
        for token in ("", "wrong", ANN.token[:-1], "ä"):
            assert [post(address, path, token, key=keys[0], met=True)[0] for path in paths] == [403] * 3
        assert ANN.token not in page + page_at(address, picked) + page_at(address, "/label")
        for filled in ({"key": keys[1], "rating": 6}, {"key": keys[0], "met": "perhaps"}, {}):
            assert post(address, sampled, **filled)[0] == 409
        assert post(address, picked, key="overall", score=2)[0] == 409
        assert post(address, sampled, key="k0", met=True)[0] == post(address, "/trials?id=9")[0] == 404
    with served(book) as address:
        assert [post(address, path, key=keys[0], met=True)[0] for path in paths] == [405] * 3
        assert "only reads" in fetch(address, sampled)[1] and 'id="labels"' not in page_at(address, picked)
    assert book.read_bytes() == before


def test_a_name_needs_the_flag(book, cli):
    assert "Add --label" in cli("view", book, "--name", "ann").err


def test_a_label_that_is_taken_back_counts_nowhere(book):
    draw(book, 4, 1)

    def figures():
        return trialbook.judges(book).to_dict(), labels(book)

    with served(book, labeller=ANN) as address:
        for _ in range(3):
            link, _page, keys = first_sampled(address)
            assert post(address, link, key=keys[0], met=False) == post(address, link, key=keys[1], rating=5)
        link, _page, keys = first_sampled(address)
        before = figures()
        post(address, link, key=keys[0], met=True)
        assert figures() != before
        post(address, link, key=keys[0], text="I cannot tell")
        assert figures() == before


@pytest.mark.parametrize("steps", [False, True])
def test_the_page_shows_what_the_graders_saw_and_no_more(steps):
    wording = json.dumps({"judge": "It is good", **({"sees": ["steps"]} if steps else {})})
    said = [
        ChatMessage("system", "You are Acme One."),
        ChatMessage("assistant", "First step", reasoning="Its thoughts"),
        ChatMessage("assistant", "Last word " * 20_000),
    ]
    recorded = trial(
        "task-name",
        system="acme-one",
        verdicts=[Verdict("good", True, judge="j", reason="Its reason", wording=wording)],
        answer=said[-1].content,
        messages=said,
        steps=[Step("model", "big-model", message=1, cost_usd=0.5)],
        files={"secret.txt": b"Its file"},
        stderr="Its stderr",
    )
    draw(write_book("b.db", [recorded]), 1, 1)
    with served("b.db", labeller=ANN) as address:
        link, page, _keys = first_sampled(address)
        whole = html.unescape(re.search(r'href="(/label/part.*?)"', page)[1])
        assert page_at(address, whole) == recorded.answer
        assert fetch(address, re.sub("key=.*", "key=file-0", whole))[0] == 404
    assert ("First step" in page, "You are [name]." in page) == (steps, steps)
    assert re.findall(r"(?i)acme|big-model|Its (?:thou|reas|file|stderr)|task-name|\$0", page + link) == []


def test_the_page_hides_what_the_terminal_hides_of_steps_and_shows_the_whole_task():
    opening = [
        ChatMessage("system", "House rules"),
        ChatMessage("user", "Read it", attachments=(Attachment("image/png", "chart.png", b"1"),)),
    ]
    said = [
        ChatMessage("user", "Read it"),
        ChatMessage("user", "Look", attachments=(Attachment("image/png", "screen.png", b"2"),), parent=0),
    ]
    steps = [
        Step("agent", "Hidden crew", "Hidden brief", "Hidden result"),
        Step("model", "m", {"model": "Hidden model"}, error="Hidden model is overloaded", parent=0),
        Step("model", "m", output={"reasoning": "Hidden thought", "text": "Spoken"}, parent=0),
        Step("tool", "look_up", {"q": "Asked"}, error="Broke", parent=0),
    ]
    verdicts = [Verdict("good", True, judge="j", wording='{"judge": "It is good", "sees": ["steps"]}')]
    recorded = trial("t", verdicts=verdicts, opening=opening, messages=said, steps=steps, answer="Done")
    draw(write_book("b.db", [recorded]), 1, 1)
    with served("b.db", labeller=ANN) as address:
        page = first_sampled(address)[1]
    terminal = str(texts_of(next(items(Path("b.db"), "human", False))))
    for shown in (terminal, page):
        assert "Hidden" not in shown
        assert all(word in shown for word in ("House rules", "chart.png", "Spoken", "Asked", "Broke", "Done"))


def test_keys_the_way_back_and_a_second_tab_spoil_no_label():
    asked = [{"judge": "It is deep", "scale": 10}, {"judge": "It is kind"}, {"judge": "It is short"}]
    verdicts = [Verdict(f"c{at}", True, judge="j", wording=json.dumps(it)) for at, it in enumerate(asked)]
    draw(book := write_book("b.db", [trial(task, verdicts=verdicts) for task in "abc"]), 3, 1)
    with served(book, labeller=ANN) as address, browsing(f"{address}label?token={ANN.token}") as page:
        chosen = page.locator("#labels :checked + span").all_inner_texts
        page.get_by_text("Start labelling").click()
        page.get_by_label("Note").fill("First")
        page.keyboard.press("Escape")
        page.keyboard.type("10y")
        page.keyboard.press("ArrowDown")
        assert chosen() == ["10", "Yes"]
        page.get_by_role("group", name="It is short").get_by_label("Yes").click()
        page.keyboard.press("ArrowRight")
        page.get_by_text("2 of 3").wait_for()
        page.go_back()
        assert (chosen(), page.get_by_label("Note").input_value()) == (["10", "Yes", "Yes"], "First")

        assert post(address, page.url.removeprefix(address[:-1]), key="note", text="Second")[0] == 204
        page.evaluate("dispatchEvent(new Event('focus'))")
        wait_until(lambda: page.get_by_label("Note").input_value() == "Second")

        with ANN.writing:
            page.get_by_role("group", name="It is short").get_by_label("No").click()
            page.keyboard.type("jy")
        page.get_by_text("2 of 3").wait_for()
    assert labels(book) == [("c0", True), ("c1", True), ("c2", False)]


def form_at(address, link):
    return html.unescape(re.search(r'id="labels" data-address="(.*?)"', page_at(address, link))[1])


def test_an_open_form_saves_for_no_other_person_and_no_other_attempt(book):
    draw(book, 2, 1)
    with served(book, labeller=ANN) as address:
        forms = [form_at(address, link) for link in (first_sampled(address)[0], links(address)[0][1])]
    bob = Labeller("human:bob")
    with served(book, labeller=bob) as address:
        assert [post(address, form, bob.token, key="note", text="Ann's")[0] for form in forms] == [409] * 2
    with served(book, labeller=ANN) as address:
        assert post(address, forms[1], key="note", text="On the first attempt")[0] == 204
        with writing(book) as writer:
            writer.add_all([(trial("t0", system="acme", answer="Again"), True)])
        assert "Reload" in post(address, forms[1], key="note", text="On the first attempt")[1]
    assert remarks(book) == []


def test_a_copy_of_the_book_takes_none_of_its_labels(book):
    draw(book, 2, 1)
    Path("runs").mkdir()
    book = Path(book).rename("runs/b.db")
    with served("runs", labeller=ANN) as address:
        link, _page, keys = first_sampled(address)
        shutil.copyfile(book, "runs/a.db")
        wait_until(lambda: "a.db" in page_at(address, "/label"))
        assert post(address, link, key=keys[0], met=True)[0] == 204
        assert re.findall(r"labelled (\d) of", page_at(address, "/label")) == ["0", "0"]
    assert (labels(book), labels("runs/a.db")) == ([("polite", True)], [])


def test_labelling_a_sample_does_not_have_all_trials_read_again(book, monkeypatch):
    draw(book, 2, 1)
    with served(book, labeller=ANN) as address:
        link, _page, keys = first_sampled(address)
        monkeypatch.setattr("trialbook.viewer.library.Library.current", None)
        assert post(address, link, key=keys[0], met=True)[0] == 204
        assert " checked>" in page_at(address, link)


def test_show_gives_a_score_without_a_verdict(book, cli):
    with served(book, labeller=ANN) as address:
        post(address, links(address)[0][1], key="overall", score=0.3)
    assert re.search(r"overall +human:ann +30%", cli("show", book, "--task", "t0").out)


def test_a_logs_questions_are_sampled_and_its_trials_take_labels_beside_it():
    path = Path(log(6))
    before = path.read_bytes()
    with served(path, labeller=ANN) as address:
        assert "no sample to draw" in page_at(address, "/label")
        assert post(address, links(address)[0][1], key="note", text="Seen")[0] == 204
        assert ">\nSeen</textarea>" in page_at(address, links(address)[0][1])
        with serving(reader) as server:
            asked(path, server)
        drawing = html.unescape(re.search(r'data-address="(.*?)"', page_at(address, "/label"))[1])
        assert post(address, f"{drawing}&size=2")[0] == 204
        link, page, keys = first_sampled(address)
        assert QUESTION in page and "get_order" in page and "I read it." not in page
        post(address, link, key=keys[0], met=True)
        link, _page, keys = first_sampled(address)
        post(address, link, key=keys[0], text="A reason alone is no label")
    with served(path, labeller=ANN) as address:
        for _name, link in links(address):
            post(address, link, key=re.findall(r'data-key="(.*?)"', page_at(address, link))[-1], met=False)
    assert sum(each[:3] == ("label", QUESTION, False) for each in remarks(path)) == 6
    assert trialbook.judges(path).questions[0].agreement.labels == 1
    assert path.read_bytes() == before


def test_labels_on_a_log_can_be_kept_elsewhere():
    # The files of a book beside this log would need longer names than a folder can have.
    path = log(2, name="x" * 233 + ".json")
    with served(path, labeller=ANN) as address:
        assert "--save FILE" in post(address, links(address)[0][1], key="note", text="Seen")[1]
    with viewing(path, "--label", "--save", "mine.db") as printed:
        address, _, token = printed.partition("label?token=")
        assert post(address, links(address)[0][1], token, key="note", text="Seen")[0] == 204
    assert (remarks(path), remarks(path, "mine.db")) == ([], [("note", None, None, None, "Seen")])


def test_a_released_book_takes_labels():
    restore(1)
    with served(BOOK, labeller=ANN) as address:
        for _name, link in links(address):
            assert 'id="labels"' in page_at(address, link)
        assert post(address, link, key="note", text="Seen")[0] == 204
        link, _page, keys = first_sampled(address)
        assert post(address, link, key=keys[0], met=False)[0] == 204
    assert (len(remarks(BOOK)), len(labels(BOOK))) == (1, 1)


def test_a_book_without_content_says_why_it_takes_none():
    book = trialbook.run(suite_of([], criteria=CRITERIA[2:], keep_content=False)).book
    with served(book, labeller=ANN) as address:
        assert "no sample to draw" in page_at(address, "/label")
        assert "Verdicts" in page_at(address, link := links(address)[0][1])
        assert "keep_content: false" in post(address, link, key="note", text="Seen")[1]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["tau-bench", "inspect/browser-agent.json", "harbor"])
def test_a_real_logs_trial_takes_a_label_and_a_note(shared_data, source):
    copy = Path(Path(source).name)
    (shutil.copytree if (shared_data / source).is_dir() else shutil.copyfile)(shared_data / source, copy)
    with served(copy, labeller=ANN) as address, browsing(f"{address}label?token={ANN.token}") as page:
        page.get_by_role("link", name="All trials").last.click()
        page.locator(".task a").first.click()
        page.get_by_label("Note").fill("Read")
        page.get_by_role("group", name="Is the task done?").get_by_label("Yes").check()
        page.locator(".remark", has_text="overall").wait_for()
    assert sorted(remarks(copy)) == [
        ("label", "overall", True, None, None),
        ("note", None, None, None, "Read"),
    ]
