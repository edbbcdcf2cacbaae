import asyncio

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.models.gateway.vendors import JSON, STREAM, chat, model
from tests.runs import Reply, serving, trial_of
from trialbook.models.prices import Prices
from trialbook.models.upstream import Limiter
from trialbook.models.wire.events import EventSplitter
from trialbook.models.wire.usage import Usage, UsageReader

LOCAL = "http://127.0.0.1:1/v1"


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ({"prompt_tokens": 10, "completion_tokens": 3}, Usage(10, 3, None)),
        ({"prompt_tokens": 10, "total_tokens": 10}, Usage(10, 0, None)),
        ({"prompt_tokens": "10", "completion_tokens": -1}, Usage()),
        (None, Usage()),
        *[
            (
                {"prompt_tokens": 10, "completion_tokens": made, "total_tokens": 18}
                | {"completion_tokens_details": {"reasoning_tokens": 5}},
                Usage(10, 8, None),
            )
            for made in (8, 3)
        ],
    ],
)
def test_usage_is_counted_once_or_unknown(counts, usage):
    reader = UsageReader("openai")
    reader.feed({"choices": [{"finish_reason": "stop"}], "usage": counts})
    assert reader.usage() == usage


def test_a_stream_that_stops_early_has_no_output_count():
    reader = UsageReader("anthropic")
    reader.feed({"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}})
    assert reader.usage() == Usage(9, None, None)


def test_listed_prices_tell_reads_from_both_kinds_of_write():
    price = Prices({}).find(LOCAL, "claude-sonnet-4-5")
    assert price(Usage(1000, 10, 500, 300, 100)) == pytest.approx(
        (200 * 3 + 500 * 0.3 + 200 * 3.75 + 100 * 6 + 150) / 1e6
    )
    assert price(Usage(1000, None)) is None
    assert price(Usage(10, 10, 500)) is None


@pytest.mark.parametrize("name", ["gpt-4o", "claude-sonnet-4-5", "gemini-2.5-pro", "deepseek-chat"])
@given(parts=st.tuples(*[st.integers(0, 120_000)] * 4))
def test_listed_prices_equal_the_librarys_in_every_tier(name, parts):
    fresh, read, written, output = parts
    counts = {"input_tokens": fresh + read + written, "output_tokens": output, "cache_write_tokens": written}
    theirs = genai_prices.calc_price(genai_prices.Usage(**counts, cache_read_tokens=read), name).total_price
    assert Prices({}).find(LOCAL, name)(Usage(**counts, cached_tokens=read)) == pytest.approx(float(theirs))


@given(st.lists(st.integers(0, 300), max_size=6), st.sampled_from([b"\n", b"\r\n"]))
def test_events_split_alike_wherever_the_chunks_do(cuts, ending):
    stream = chat({"stream": True}, 100).replace(b"\n", ending)
    splitter, edges = EventSplitter(), [0, *sorted(cuts), len(stream)]
    found = [
        event for at, edge in enumerate(edges[:-1]) for event in splitter.split(stream[edge : edges[at + 1]])
    ]
    assert (len(found), b"".join(found), splitter.rest) == (3, stream, b"")


def test_the_window_halves_once_for_a_burst_and_a_cancelled_wait_holds_no_place():
    async def scene():
        limiter = Limiter()
        tickets = [await limiter.enter() for _ in range(4)]
        limiter.leave(tickets.pop(), 429)
        limiter.leave(tickets.pop(), 429)
        assert limiter.window == 2
        gives_up, waits = asyncio.create_task(limiter.enter()), asyncio.create_task(limiter.enter())
        await asyncio.sleep(0)
        assert not waits.done()
        gives_up.cancel()
        limiter.leave(tickets.pop(), 200)
        await asyncio.wait_for(waits, 5)
        assert limiter.window == 2.5

    asyncio.run(scene())


def loop_trial(server, **settings):
    return trial_of({"openai": f"{server.url}/v1", "backoff": 0, **settings}, system={"model": "m"})


@pytest.mark.parametrize(
    ("first", "requests", "status"),
    [
        (Reply(status=409), 2, "ok"),
        (Reply(status=None), 2, "ok"),
        (Reply(b"data: {}\n\n", headers=STREAM), 2, "ok"),
        (Reply({"error": {"message": "busy"}}, headers=JSON), 2, "ok"),
        (Reply(status=400, headers={"x-should-retry": "true"}), 2, "ok"),
        (Reply(status=500, headers={"x-should-retry": "false"}), 1, "infra_error"),
        (Reply(status=404), 1, "infra_error"),
    ],
)
def test_what_the_client_retries(here, first, requests, status):
    with serving(first, model) as server:
        trial = loop_trial(server)
    assert (len(server.requests), trial.status) == (requests, status)


def test_retries_used_up_are_no_failure_of_the_model(here):
    with serving(Reply(status=503)) as server:
        trial = loop_trial(server)
    assert (trial.status, trial.faults, trial.agent_faults, trial.cost_usd) == ("infra_error", 3, 0, None)
