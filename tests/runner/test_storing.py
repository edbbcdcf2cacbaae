import asyncio

import pytest

from trialbook.book.database import Header
from trialbook.book.reading import read_trials
from trialbook.book.writing import BookWriteError, Contents, writing
from trialbook.records.trial import Trial, Verdict
from trialbook.runner.scheduler import CommitQueue


@pytest.fixture
def book(tmp_path):
    header = Header("id", "suite", 0.0, "0", {}, {}, trials=9)
    contents = Contents(header, [{"name": "s"}], [{"id": "t", "prompt": "p"}], [("s", "t")])
    with writing(tmp_path / "book.db", contents) as writer:
        yield writer


def trial(number, **facts):
    return Trial("s", "t", number, verdicts=[Verdict("c", True, wording=f"check {number}")], **facts)


def committed(book):
    """As another process would find them."""
    return {stored.trial: stored.verdicts[0].wording for stored in read_trials(book.path)}


def test_trials_that_finish_together_share_a_commit_and_none_returns_before_it(book):
    statements = []
    book.db.set_trace_callback(statements.append)

    async def finish(storing, number):
        trial_id = await storing.add(trial(number))
        assert number in committed(book)
        return trial_id

    async def main():
        storing = CommitQueue(book)
        together = await asyncio.gather(*(finish(storing, number) for number in (3, 1, 2)))
        return [*together, await finish(storing, 4)]

    ids = asyncio.run(main())
    assert [dict(book.db.execute("SELECT id, trial FROM trials"))[at] for at in ids] == [3, 1, 2, 4]
    assert statements.count("COMMIT") == 2


@pytest.mark.parametrize(
    ("bad", "error"), [(trial(1), BookWriteError), (trial(5, input_tokens=2**70), OverflowError)]
)
def test_a_trial_that_the_book_refuses_costs_no_other(book, bad, error):
    async def main():
        storing = CommitQueue(book)
        return await asyncio.gather(*map(storing.add, [trial(1), bad, trial(2)]), return_exceptions=True)

    assert [type(ending) for ending in asyncio.run(main())] == [int, error, int]
    assert committed(book) == {1: "check 1", 2: "check 2"}


@pytest.mark.parametrize("just_before", [0, 20])
def test_a_trial_is_stored_though_the_run_is_cancelled_before_the_commit(book, just_before):
    async def main():
        storing = CommitQueue(book)
        await asyncio.gather(*(storing.add(trial(2 + at)) for at in range(just_before)))

        async def finish():
            asyncio.current_task().cancel()
            await storing.add(trial(1))

        await asyncio.gather(finish(), return_exceptions=True)
        return committed(book)

    assert asyncio.run(main()) == {number: f"check {number}" for number in range(1, just_before + 2)}
