"""Stores the trials that finish at the same moment in one transaction, since a commit costs most."""

import asyncio

from trialbook.book.writing import BookWriter
from trialbook.records.trial import Trial

#: A trial, whether it replaces an earlier attempt, and where its id is awaited.
_Entry = tuple[Trial, bool, asyncio.Future[int]]


class Storing:
    """No trial waits for another: the commit comes in the event loop's next turn, with whatever is there."""

    def __init__(self, book: BookWriter) -> None:
        self._book = book
        self._loop = asyncio.get_running_loop()
        self._entries: list[_Entry] = []

    def add(self, trial: Trial, *, replace: bool = False) -> asyncio.Future[int]:
        """The trial's id, once it is committed. It is stored even if the caller is cancelled meanwhile."""
        if not self._entries:
            self._loop.call_soon(self._commit_all)
        stored = self._loop.create_future()
        self._entries.append((trial, replace, stored))
        return stored

    def _commit_all(self) -> None:
        entries, self._entries = self._entries, []
        self._commit(entries)

    def _commit(self, entries: list[_Entry]) -> None:
        try:
            ids = self._book.add_all((trial, replace) for trial, replace, _ in entries)
        except Exception as error:
            if len(entries) > 1:  # One that the book cannot take must not cost the others.
                for entry in entries:
                    self._commit([entry])
            elif not (stored := entries[0][2]).cancelled():
                stored.set_exception(error)
            return
        for (_, _, stored), trial_id in zip(entries, ids, strict=True):
            if not stored.cancelled():
                stored.set_result(trial_id)
