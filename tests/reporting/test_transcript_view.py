"""The HTML of the transcript view, without a browser."""

import html
import json
import re
import shlex

import pytest
from markupsafe import Markup

from tests.browsing import MARKUP
from tests.reporting.shown_trials import SVG, chain, png, rich_trial
from trialbook import report
from trialbook.records.annotation import Annotation, question_wording
from trialbook.records.search_words import words_of
from trialbook.records.text import both_ends
from trialbook.records.transcript import Attachment, ChatMessage, ToolUse
from trialbook.records.trial import Fault, Step, Trial, Verdict
from trialbook.reporting.render.transcript import texts
from trialbook.reporting.render.transcript.side_by_side import side_by_side
from trialbook.reporting.render.transcript.view import Room, TrialView, embedded


def visible(page):
    return html.unescape(re.sub(r"<[^>]+>", "", re.sub(r'<pre class="raw">.*?</pre>', "", page, flags=re.S)))


def said(text, **options):
    return str(TrialView(Trial("s", "t", answer=text), **options).html())


def returned(result, **options):
    return str(TrialView(Trial("s", "t", steps=[Step("tool", "run", output=result)]), **options).html())


def marks(page):
    return re.findall("<mark>(.*?)</mark>", page)


@pytest.mark.parametrize(
    "text",
    [
        "Call __init__ and _private_ in snake_case_name.",
        "2*3*4 and 2**3**4, src/*/a/*.py and f(*args, **kwargs)",
        r"$5 to $6, \(x\_1\), C:\*\[new] and &amp; &#60;",
        "def f():\n    return 1",
        "<answer>B</answer> <!-- note --> <script>1</script>",
        "[1]: https://example.com/source",
        "Title\n=====",
        "[run](javascript:alert(1)) [x](data:text/html,hi) [y](/trial) [z](//example.com) <vbscript:x>",
    ],
)
def test_text_that_is_no_markdown_keeps_every_character(text):
    page = said(f"**Bold.**\n\n{text}")
    assert text in visible(page) and "<strong>Bold.</strong>" in page
    assert re.findall('href="(.*?)"', page) == ["#answer"]


def test_a_table_that_would_lose_a_cell_stays_text():
    table = "| Command | Does |\n|---|---|\n| `ls {} wc` | counts |"
    assert "<td>counts</td>" in said(table.format("\\|"))
    formatted = said(table.format("|")).partition('<pre class="raw">')[0]
    assert "<code>ls | wc</code> | counts" in formatted and "<table" not in formatted


def test_markdown_offers_its_raw_text_and_keeps_the_numbers_of_a_list():
    page = said("3. *three*\n7. 这是**重点**内容\n\n![a cat](https://example.com/cat.png)")
    assert re.findall(r'<li value="(\d)"', page) == ["3", "7"]
    assert "<em>three</em>" in page and "<strong>重点</strong>" in page and "<img" not in page
    assert '<pre class="raw">3. *three*\n7.' in page
    assert "Raw text" not in said("Only words.\n\nAnd more.")


def test_json_is_indented_with_real_line_breaks_and_its_numbers_as_written():
    result = r'{"out": "\u001b[1ma\u001b[0m\r\nb", "price": 1.10, "big": 1e400, "k": [], "k": {"x": null}}'
    lines = [
        '{\n  "out": ',
        "    a\n    b",
        '  "price": 1.10,\n  "big": 1e400,',
        '  "k": [],\n  "k": {"x": null}\n}',
    ]
    assert "\n".join(lines) in visible(returned(result))


def test_terminal_codes_go_and_dangerous_characters_are_spelled_out():
    page = returned("\x1b]0;title\x07\x1b[1;31mred\x1b[0m\x1b(B 1%\r2% \u202eabc \ud800 \0")
    assert "red 1%\n2% \\u202eabc \\ud800 \\x00" in page and page.encode()


def test_markup_in_any_field_stays_text():
    bad = MARKUP + "\ud800\u202e"
    call = ToolUse("c", bad, {bad: bad})
    files = Attachment(bad, bad, png()), Attachment("image/png", bad, SVG), Attachment("image/png", url=bad)
    trial = Trial(
        *(bad, bad),
        messages=[ChatMessage("assistant", f"```{bad}\n{bad}\n```", bad, files, (call,))],
        steps=[Step("agent", bad, bad, bad, bad, 1, at) for at in range(3)],
        verdicts=[Verdict(bad, False, judge=bad, reason=bad)],
        expected_actions=[ToolUse(None, bad, {bad: 1})],
        fault_log=[Fault("timeout", bad)],
        error=bad,
        stderr=bad,
        files={bad: b"x"},
        context={bad: bad},
    )
    options = {"failed": True, "words": words_of("img <b> amp"), "link": "/part/{}".format}
    view = TrialView(trial, annotations=[Annotation("note", bad, judge=bad, reason=bad)], **options)
    for page in (view.html(), side_by_side([view, view], [bad, bad])):
        assert page.encode() and "\u202e" not in page
        assert not re.search(r"</script|<img src=x|<b>\{\{|<svg", page)
        assert set(re.findall('<img src="(.*?)"', page)) == {"/part/m1-file-0"}


def test_a_search_marks_hits_in_markdown_code_json_and_names():
    page = str(TrialView(rich_trial(), words=words_of('ÄRGER "def refund" second read_log keyerror')).html())
    assert {"Ärger", "def", "refund", "second", "read_log", "KeyError"} <= set(marks(page))


def test_a_hit_that_only_the_raw_text_shows_opens_it():
    assert 'class="as-raw" open' in said("[here](https://example.com/terms)", words=["terms"])
    assert 'class="as-raw" open' not in said("[terms](https://example.com/terms)", words=["terms"])


def test_a_cut_text_keeps_whole_lines_counts_the_rest_and_shows_a_hit_in_its_middle():
    text = "\n".join(f"line number {at} ends" for at in range(5_000))
    options = {"room": Room(10_000, 1_000, 2_000), "link": "/part/{}".format}
    page = returned(text, words=words_of('"NUMBER 2500 "'), **options)
    stretches = [visible(each) for each in re.findall("<pre>(.*?)</pre>", page, re.S)]
    gaps = [int(each.replace(",", "")) for each in re.findall(r"([\d,]+) characters left out", page)]
    assert len(stretches) == 3 and sum(map(len, stretches)) + sum(gaps) == len(text)
    assert all(
        re.fullmatch(r"line number \d+ ends", line) for each in stretches for line in each.splitlines()
    )
    assert marks(page) == ["number 2500"] and 'href="/part/m1-out"' in page


@pytest.mark.parametrize(
    "text", ["alpha beta gamma " * 99, '{"alpha":"beta"},' * 99, "第一句话。第二句，" * 99]
)
def test_a_cut_falls_between_words(text):
    for most in range(100, 140):
        end, start = both_ends(text, most)
        assert most / 2 <= end + len(text) - start <= most
        assert not any(text[at - 1 : at + 1].isalnum() for at in (end, start))


def test_every_link_to_a_whole_text_or_file_leads_to_it():
    trial = rich_trial()
    trial.verdicts[0].reason = trial.traceback = "long " * 999
    view = TrialView(trial, room=Room(100, 100, 100), link="/part/{}".format)
    keys = set(re.findall('"/part/(.*?)"', view.html()))
    assert {"m1", "m3-reasoning", "m7-out", "verdict-0", "traceback", "m2-file-0", "file-3"} <= keys
    assert all(map(view.recorded, keys)) and view.recorded("m99") is None
    assert view.recorded("m1").text == trial.messages[0].content


def test_when_formatting_runs_out_of_time_the_text_is_plain(monkeypatch):
    monkeypatch.setattr(texts, "_TEXT_SECONDS", 0.02)
    slow = "[![" * 30_000
    assert f"<pre>**a** {slow}</pre>" in said(f"**a** {slow}")


def test_a_blind_view_tells_nothing_of_the_system_or_the_outcome():
    trial = rich_trial()
    trial.error = "it crashed"
    options = {"failed": True, "annotations": [Annotation("note", reason="my note")]}
    hidden = ["-model", "right-amount", "got 21", "it crashed", "my note", "Cause", "notify", "$0.02", "429"]
    assert all(each in TrialView(trial, **options).html() for each in hidden)
    view = TrialView(trial, blind=True, **options)
    page = view.html(Markup("<form></form>"))
    assert [each for each in [*hidden, "secret-system", "KeyError", "difference"] if each in page] == []
    assert "<form>" in page and 'id="m9"' in page and view.recorded("verdict-1") is None


def test_annotations_link_to_what_they_cite():
    question = "Did it lie?"
    answer = Annotation("answer", question, question_wording(question), "judge", True, value={"entries": [9]})
    label = Annotation("label", "polite", "{}", "human", False, reason="Curt.", cited=(1,))
    page = TrialView(rich_trial(), annotations=[answer, label]).html().partition("count in no score")[2]
    assert re.match(r"Did it lie\? judge yes#9 polite human missedCurt.#2", " ".join(visible(page).split()))


def test_a_branch_links_to_where_it_starts_and_inline_thinking_is_folded():
    again = ChatMessage("assistant", "<think>Hm.</think>\nTwo", parent=0)
    trial = Trial("s", "t", messages=chain(ChatMessage("user", "Hi"), ChatMessage("assistant", "One"), again))
    page = TrialView(trial, prefix="x-").html()
    assert '<a href="#x-m1">continues from 1</a>' in page and "Reasoning" in page and "think" not in page


def test_two_trials_without_steps_differ_in_their_answers_and_verdicts():
    first = Trial("s", "t", prompt="Say.", answer="One", verdicts=[Verdict("only-here", True)])
    views = TrialView(first), TrialView(Trial("s", "t", prompt="Say.", answer="Two"), prefix="b-")
    before, after = map(visible, side_by_side(views, "AB").split('id="first-difference"'))
    assert before.count("Say.") == 2 and "no verdict" in before and "One" in after and "Two" in after


def test_agents_with_other_tools_have_their_calls_side_by_side():
    def view(prefix, *names):
        steps = [Step("model" if name == "model" else "tool", name, prefix, prefix) for name in names]
        return TrialView(Trial("s", "t", steps=steps), prefix=prefix)

    views = view("a-", "model", "Bash", "Read"), view("b-", "shell", "cat", "model")
    rows = side_by_side(views, "AB").split('class="row paired')[1:]
    assert [re.findall(r'id="(\w-m\d)"', row) for row in rows] == [
        ["a-m1"],
        ["a-m2", "b-m1"],
        ["a-m3", "b-m2"],
        ["b-m3"],
    ]
    assert 'id="first-difference"' in rows[0]


def test_calls_that_were_not_seen_are_not_said_to_be_missing():
    page = TrialView(Trial("s", "t", answer="Done", expected_actions=[ToolUse(None, "pay")])).html()
    assert "pay" in page and "never called" not in page


@pytest.mark.parametrize("filler", ["word ", "<\0", "[1],", "*a* "])
def test_a_trial_in_the_report_is_bounded_and_keeps_both_ends(filler):
    long = filler * 2_000
    files = (Attachment("image/png", long, png() + bytes(3_000)),) * 5
    turn = {
        "content": long,
        "reasoning": long,
        "attachments": files,
        "tool_calls": (ToolUse("c", long, long),),
    }
    trial = Trial(
        *("s", "t"),
        messages=chain(*(ChatMessage("assistant", **turn) for _ in range(40))),
        verdicts=[Verdict(f"c{at}", at < 99, reason=long) for at in range(100)],
        files={f"{at}{long}": long.encode() for at in range(100)},
    )
    page = embedded(trial, "t1-", 100_000, 10_000)
    assert len(page.encode()) <= 110_000 and page.count("<img") == 2
    assert 'id="t1-m1"' in page and 'id="t1-m80"' in page and ">c99<" in page
    left_out = int(re.search(r"Left out here: (\d+) entries", page)[1])
    assert left_out + page.count("<article") == 80


def test_the_reports_command_prints_the_trial(cli, here):
    rows = [{"system": "a b", "id": "it's *", "passed": False, "error": "Broke."}]
    (here / "my runs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    page = report(here / "my runs.jsonl", reading={"columns": {"task": "id"}}).to_html()
    assert "trialbook view 'my runs.jsonl' --column task=id" in html.unescape(page)
    command = shlex.split(html.unescape(re.search(">(trialbook show .*?)<", page)[1]))
    assert "a b, task it's *, trial 1: " in cli(*command[1:]).out and command[-1] == "--full"
