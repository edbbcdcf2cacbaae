"""The person who labels under `--label`, and the token that shows a request to be theirs."""

import secrets
import threading
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Labeller:
    #: `human`, or `human:NAME`.
    person: str
    #: It is in the printed address and in no page, since any user of this machine can read the pages.
    token: str = field(default_factory=secrets.token_urlsafe, repr=False)
    #: A book takes one writer at a time.
    writing: threading.Lock = field(default_factory=threading.Lock, repr=False)

    def admits(self, token: str) -> bool:
        return token.isascii() and secrets.compare_digest(token, self.token)
