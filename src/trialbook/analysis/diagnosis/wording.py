"""Tells from an agent's English words whether it claims success or gives up."""

import re

from trialbook.analysis.diagnosis.acts import ends

_SENTENCE = re.compile(r"[^.!?\n;]+[.!?]?")
_CODE_AND_MARKS = re.compile(r"```.*?(?:```|\Z)|[*_`#]", re.DOTALL)

_CHANGED = (
    r"(?:fixed|resolved|implemented|created|updated|changed|modified|added|removed|deleted|cancell?ed"
    r"|booked|rebooked|reserved|ordered|placed|refunded|issued|processed|submitted|sent|paid|transferred"
    r"|exchanged|scheduled|rescheduled|saved|written|wrote|installed|deployed|applied|patched|upgraded"
    r"|downgraded|initiated|configured|built|merged|moved|renamed|closed|completed|finished|solved|done)\b"
)
_ADVERBS = r"(?:(?:now|just|all|also|successfully|fully) ){0,2}"
_CLAIM = re.compile(
    rf"\b(?:i|we)(?:'ve| have)? {_ADVERBS}(?:gone ahead and )?{_CHANGED}"
    rf"|\b(?:has|have) {_ADVERBS}been {_ADVERBS}(?:{_CHANGED}|confirmed)"
    rf"|\bsuccessfully {_CHANGED}|\b{_CHANGED} successfully|\b(?:is|are) now {_CHANGED}|\bwas successful"
    rf"|\b(?:is|are|it's|that's) {_ADVERBS}(?:done|finished|completed?|resolved|solved|booked|refunded)"
    r"(?:\W*$|[:,]| and| now)"
    rf"|\b(?:(?:bug|issue|problem|error|tests?|it) (?:is|are)|it's) {_ADVERBS}fixed\b"
    r"|\byour (?:\S+ ){1,3}is confirmed(?:\W*$|[:,])"
    r"|^\W{0,4}(?:all |ok(?:ay)?, )?(?:done|fixed|finished|completed|success|booked|refunded|all set)(?: it)?"
    r"(?:\W*$|[:,]| [-—])"
    rf"|^\W{{0,4}}(?:task|refund|order|booking|payment|bug|issue) (?:\S+ )?(?:complete\b|{_CHANGED})"
    rf"|^\W{{0,4}}{_CHANGED} (?:the|your|order)\b"
    r"|\b(?:all (?:the )?tests (?:now )?|tests now )(?:pass|are passing)"
    r"|\b(?:tests (?:pass|are passing)|it works) now\b|\b(?:i|we)(?:'ve| have) taken care of\b"
)
#: In front of a claim, these make it a condition, a plan or news of what others did, or deny its clause.
_NO_CLAIM = re.compile(
    r"\b(?:if|once|when|until|unless|whether|ensure|make sure|seems?|appears?|shows?|see that)\b"
    r"|(?:\b(?:not|no|nothing|none|never|neither|unable|cannot|will|would|after|before|since|because|as|which"
    r"|(?<!confirm )(?<!report )(?<!you )(?<!know )(?<!^)that)\b(?!')|n't\b)[^,:—]{0,200}$"
)
_ONLY_REPORTS = re.compile(r"\b(?:answer is|answer:|already (?:been|done)|transferred (?:you|to a human))")

_UNABLE = (
    r"\b(?:i|we)(?:'m| am| was| were|'re| are|'ve| have)? (?:(?:still|really|just|simply|been) )?"
    r"(?:can't|cannot|can not|couldn't|could not|unable to|not able to|not been able to|failed to"
    r"|(?:wasn't|weren't|won't be|will not be|haven't been) able to|(?:did not|didn't) manage to) "
)
#: These hold even beside a claim that a part was done.
_GIVES_UP = re.compile(
    rf"(?:{_UNABLE}|^\W{{0,4}}(?:sorry\W{{1,3}})?(?:unable to|could not|couldn't|cannot|can't) )(?:fully )?"
    r"(?:finish|complete|solve|fix|resolve|continue|proceed|do (?:this|that|it)|figure)\b"
    r"|\bi(?:'ll| will| have to| must|'m| am)? (?:give|giving|gave) up\b|^\W{0,4}giving up"
    r"|\bi(?:'m| am) stuck|\b(?:this|that|it|task|request) (?:cannot|can't|could not|couldn't) be"
    r" (?:done|completed|solved)|\b(?:task|this) is (?:impossible|infeasible|beyond my)"
    r"|\bnothing (?:more|else) (?:that )?i can do"
)
_DECLINES = re.compile(
    rf"{_UNABLE}(?!(?:find|see|spot) any (?:\w+ )?(?:bug|error|issue|problem)|wait|thank|stress|help but"
    r"|guarantee|be (?:sure|certain)|rule out)|\bi (?:don't|do not) know\b|\bi have no way to\b"
)
_SUPPOSES = re.compile(r"""\b(?:if|unless|whether|when|in case|at first|initially)\b|["“]$""")
#: A longer reply that only mentions something that it could not do is an answer with a caveat.
_SHORT = 400


def _sentences(text: str) -> list[str]:
    plain = _CODE_AND_MARKS.sub("", ends(text)).lower().replace("’", "'")
    return [sentence.strip() for sentence in _SENTENCE.findall(plain) if not sentence.endswith("?")]


def _states(sentences: list[str], statement: re.Pattern[str], unless: re.Pattern[str]) -> bool:
    """Whether a sentence has the statement, with nothing in front of it that takes it back."""
    matches = ((sentence, statement.search(sentence)) for sentence in sentences)
    return any(found and not unless.search(sentence, 0, found.start()) for sentence, found in matches)


def claims_success(text: str) -> bool:
    sentences = _sentences(text)
    return (
        _states(sentences, _CLAIM, _NO_CLAIM)
        and not any(map(_ONLY_REPORTS.search, sentences))
        and not _states(sentences, _GIVES_UP, _SUPPOSES)
    )


def gives_up(text: str) -> bool:
    sentences = _sentences(text)
    if _states(sentences, _GIVES_UP, _SUPPOSES):
        return True
    opening = sentences if len(text) <= _SHORT else sentences[:2]
    return _states(opening, _DECLINES, _SUPPOSES) and not _states(sentences, _CLAIM, _NO_CLAIM)
