"""Tells a request that was turned down for its content, or its length, from one that was badly made."""

import re

# Only the first vendors have codes for these, so the others are known by their wording.
_FILTERED = re.compile(
    r'"code": ?"(content_filter|content_policy_violation|invalid_prompt|(bio|cyber)_policy'
    r'|misalignment_policy_violation)"'
    r"|content (filtering|management) policy|ContentPolicyViolation|requires moderation",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|ContextWindowExceeded|(prompt|input) is too long"
    r"|maximum context length|exceeds? (the )?(available )?context (size|window|limit|length)"
    r"|context size has been exceeded",
    re.IGNORECASE,
)


def is_filtered(error_body: str) -> bool:
    return _FILTERED.search(error_body) is not None


def is_too_long(error_body: str) -> bool:
    """The conversation no longer fits the model's context window."""
    return _TOO_LONG.search(error_body) is not None
