"""Stores the trials that finish at the same moment in one transaction, since a commit costs most."""

import asyncio

from trialbook.book.writing import BookWriter
from trialbook.records.trial import Trial

#: A trial, whether it replaces an earlier attempt, and where its id is awaited.
_Entry = tuple[Trial, bool, asyncio.Future[int]]

# After a commit of this many, trials are coming fast, and the next waits these seconds to gather more.
_MANY, _GATHERING = 8, 0.002


class Storing:
    """No trial waits for another to finish: the commit takes whatever is there."""

    def __init__(self, book: BookWriter) -> None:
        self._book = book
        self._loop = asyncio.get_running_loop()
        self._entries: list[_Entry] = []
        self._busy = False

    async def add(self, trial: Trial, *, replace: bool = False) -> int:
        """The trial's id, once it is committed. It is stored even if the caller is cancelled meanwhile."""
        if not self._entries:
            self._loop.call_later(_GATHERING if self._busy else 0, self._commit_all)
        stored: asyncio.Future[int] = self._loop.create_future()
        self._entries.append((trial, replace, stored))
        try:
            return await stored
        except asyncio.CancelledError:
            self._commit_all()  # The book is about to close.
            raise

    def _commit_all(self) -> None:
        entries, self._entries = self._entries, []
        self._busy = len(entries) >= _MANY
        if entries:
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
