"""Takes out of an error what differs from one trial to the next, and keeps what says which error it is.

Ids, numbers, paths, addresses, times and quoted values go. Types of exception, HTTP statuses, exit codes and
names from the program's code stay. Only a bounded part of a text is searched, so a huge one takes no longer.
"""

import functools
import re
from http import HTTPStatus

from trialbook.records.text import encodable

MASK = "…"
_MOST_READ, _LONGEST_LINE, _LONGEST = 6000, 1500, 400

# The line that matters.

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]")
_TRACEBACK = re.compile(r"(?:Exception Group )?Traceback \(most recent call last\)")
_FRAME = re.compile(r'File "[^"]*", line \d+|at \S.*[\d)]$')
_TYPE = r"(?:[A-Za-z_]\w*+\.)*+(?:[A-Z]\w*)?(?:Error|Exception)\b"
_TELLING = re.compile(rf"(?:E +)?{_TYPE}|(?i:error|fatal|panic|reason|cause|caused by)(?:\[\w+\])?:")


def gist(text: str) -> str:
    """The text as one line, with its particulars masked."""
    if len(text) > 2 * _MOST_READ:
        text = text[:_MOST_READ] + "\n" + text[-_MOST_READ:].partition("\n")[2]
    return _masked_line(_main_line(_COLOUR.sub("", text))[:_LONGEST_LINE])


def _main_line(text: str) -> str:
    lines = [line[:_LONGEST_LINE] for line in text.splitlines() if line.strip()]
    if len(lines) < 2:
        return "".join(lines)
    first, *rest = (line.strip(" \t|+") for line in lines)
    frames = [at for at, line in enumerate(rest, 1) if line.startswith('File "') and _FRAME.match(line)]
    if frames:
        # Python names the exception below the last frame, in the first line that is indented less.
        indents = [len(line) - len(line.lstrip(" \t|")) for line in lines]
        below = (at for at in range(frames[-1] + 1, len(lines)) if indents[at] < indents[frames[-1]])
        if raised := next(below, None):
            lead = "" if _FRAME.match(first) else _TRACEBACK.split(first)[0]
            return f"{lead} {rest[raised - 1]}"
    rest = [line for line in rest if not _FRAME.match(line)]
    if first.endswith(("{", "[")):
        return " ".join([first, *rest])
    if re.search(r"\d+ validation errors? for ", first):
        # pydantic gives the field and its fault in the next two lines.
        return f"{first}: {': '.join(rest[:2]).partition(' [type=')[0]}"
    telling = [line for line in rest if _TELLING.match(line)][-1:] or (rest[:1] if first[-1:] == ":" else [])
    return ": ".join([first.rstrip(":."), *telling]) if telling and telling[0] not in first else first


# What stays though it has digits.

_STATUS = "|".join(str(status.value) for status in HTTPStatus if status >= 300) + "|52[0-9]|499"
_PHRASE = "|".join(f"{status.value}:? {re.escape(status.phrase)}" for status in HTTPStatus)
_CODES = rf"""
    (?i:\b(?:exit(?:ed)?(?:[ _]with)?(?:[ _]?(?:code|status))?|return[ _]?code|rc|signal|errno|winerror)
        [ :=]{{1,3}}-?\d{{1,3}})(?![\w-]|\.\d)
  | (?i:\b(?:https?(?:/[\d.]+)?(?:[ ]error)?|status(?:[ _]?code)?|code|error|fehler)[ :=(]{{1,3}})
        (?:{_STATUS})(?![\w-]|\.\d)
  | \b\w*?(?:HTTP|Http|API|Api|Status|Response|Client|Server)\w*(?::[ ]|\()(?:{_STATUS})(?![\w-]|\.\d)
  | \b(?:returned|answered|replied|responded|failed|got|received)(?:[ ]with)?(?:[ ]an?)?[ ]\(?(?:{_STATUS})
        (?![\w-]|\.\d|[ ](?!(?:for|from|on|at|after|while|when|and|to|error|response)\b)[a-z])
  | (?-x:\b(?:{_PHRASE}|[45]\d\d (?:Client|Server) Error))
  | (?i:\berror[ _]code[ :=]{{1,3}}-?\d{{1,2}}\b) | -32[067]\d\d\b
  | \bSQLSTATE[ \[]\w{{5}} | \bORA-\d{{5}} | \berror[ \[](?:TS|CS|E)\d{{4}}\b
  | (?i:\b(?:utf-?(?:8|16|32)|latin-?1|base64|sha-?(?:1|256|512)|md5|u?int(?:8|16|32|64)|b?float(?:16|32|64)
        |python3|oauth2|ipv[46]|sqlite3|urllib3|psycopg2|boto3)(?![\w-]))
  | (?<![\w.]){_TYPE}
"""

# What goes.

_QUOTED = r"""
    '\['.{0,1000}?'\]'
  | (?<![A-Za-zÀ-ɏ0-9])[bu]?'(?:[^'\\]|\\.|'(?=[A-Za-z]))*+(?:'|(?<=…)$)
  | (?:(?<![A-Za-z])b)?"(?:[^"\\]|\\.)*+(?:"|(?<=…)$)
  | `[^`]*+` | „[^“”]*+[“”] | “[^”]*+” | ‘[^’]*+’ | «[^»]*+» | »[^«]*+« | 「[^」]*+」 | 『[^』]*+』
"""
_INSIDE = r"""[^\s'"`<>()\[\]{},;，。、：）]"""
_FILE_ENDING = (
    "py|js|ts|jsonl?|ya?ml|toml|csv|tsv|txt|md|log|pdf|xlsx?|docx?|png|jpe?g|html?|xml|zip|gz|db|sql|sh|tmp"
    "|parquet|lock|bin|pkl|pt|npy|dat|tar|tgz|ini|cfg|conf|bak|ipynb|cpp|java|rs|rb|tsx|css|svg|wav|mp[34]"
    "|com|org|net|io|ai|dev|de|internal|local|example|test"
)
_PLACES = rf"""
    (?<![A-Za-z0-9+])[a-z][a-z0-9+]*+://{_INSIDE}*
  | (?<![A-Za-z0-9_.+-])[A-Za-z0-9_.+-]++@[A-Za-z0-9.-]+
  | (?<![A-Za-z0-9_.)])(?:[A-Za-z]:[\\/]|\\\\|~?\.{{0,2}}/(?=[\w.])){_INSIDE}*
  | (?<![\w./\\-])(?:[\w.-]++[/\\]){{2,}}[\w.-]*
  | (?<![\w./\\-])[\w.-]++[/\\][\w-]++\.[a-z]\w*
  | \barn:aws\S*
  | (?<![A-Za-z0-9_./\\-])[A-Za-z0-9_./\\-]+\.(?:{_FILE_ENDING})(?![\w(]|\.\w)(?::\d+)*
  | (?<![\w:])(?=[0-9a-f:]*\d)[0-9a-f]{{0,4}}(?::[0-9a-f]{{0,4}}){{2,7}}(?![\w:])
"""
_MONTH = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_DAYS = rf"""
    \b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:[a-z]{{0,3}}day)?(?=,?[ ](?:\d|{_MONTH}))
  | \b(?:{_MONTH})[a-z]{{0,6}}(?=\.?[ ]{{1,2}}\d)
  | (?<=\d[ ])(?:(?:{_MONTH})[a-z]{{0,6}}|[AP]M|[ap]m|UTC|GMT)\b
"""
_PART = re.compile(
    rf"""(?P<quoted>{_QUOTED}) | (?P<gone>{_PLACES}|{_DAYS}) | (?P<code>{_CODES})
    | (?P<word>(?:(?<![\w)])[-+]?[\#$€£]?)?[A-Za-z\d_]++
        (?:(?:[-./+]|:(?=\d)|(?<=\d),(?=\d))[A-Za-z\d_]++)*+(?:%|={{1,2}}(?![^\s,.;)]))?)""",
    re.VERBOSE,
)
_LIST = re.compile(r"(?<![A-Za-z])\[(?:[-\s,:…\[\]()]|True|False|None|true|false|null)*(?:\]|…$)")
_RUN = re.compile(r"…(?:[ ,:/=-]{0,3}(?:and |or )?…)+")
_UNIT = re.compile(r"… ?(?:ms|s|secs?|(?:milli)?seconds?|min|minutes?|hours?|[kKMG]i?B|bytes?)\b")
_COUNTED = re.compile(
    r"… ((?:validation |positional )?(?:time|call|step|item|row|error|test|attempt|token|argument|file|line"
    r"|result|record|day|character|word))\b(?!\()"
)

#: The keys of a reply or a log's line whose values say what went wrong.
_SAYS_WHY = r"(?:error_?)?(?:message|msg|error|detail|reason|type|code|status|description)"
_FIELD = re.compile(rf"""['"]{_SAYS_WHY}['"]:[ ]?(?:({_QUOTED})|({_STATUS})\b)""", re.VERBOSE | re.IGNORECASE)
#: A quoted name after or before these words is part of the program, and not of one task's data.
_BEFORE_A_NAME = re.compile(
    r"(?:attribute|module(?: named)?|import name|arguments?|keyword|parameter|field|column|table|property"
    r"|variable|tool|function|method|class|type|criterion|step|server|command|reading|instances of"
    r"|for \S{1,3}|' and|not):? \(?$",
    re.IGNORECASE,
)
_AFTER_A_NAME = re.compile(r" (?:object|codec|is not defined|is a required property|is not a function)")
_RAISED_WITH = re.compile(r"(?:Error|Exception|\b(?:message|msg|reason|error|detail))(?:: |\(|=)$")
_KEY_ERROR = re.compile(r"(?:KeyError(?:: |\()|\bkey:? )$")
_KEY = re.compile(r"[a-z_][A-Za-z_]*|[A-Z]+(?:_[A-Z]+)+")
_BEFORE_AN_ID = re.compile(r"(?:(?:\b|_)(?:id|ID|Id)(?:: ?|=)|\w=)$")
_OWN_SETTING = re.compile(rf"{_SAYS_WHY}=$", re.IGNORECASE)
_PREFIXED_ID = re.compile(
    r"#\w+|[a-f]{6,}|[A-Z]{1,4}-(?:[A-Z]{4,}|[a-f]{4,})"
    r"|(?:req|call|msg|chatcmpl|toolu|resp|cus|ord|txn|sess|acct|org|sk)[-_][A-Za-z]{8,}|\w+[-_][a-f]{6,}"
)
_HUMP = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@functools.lru_cache(maxsize=1024)
def _masked_line(line: str) -> str:
    text = _RUN.sub(MASK, _UNIT.sub(MASK, _LIST.sub(MASK, _masked(" ".join(encodable(line).split())))))
    text = _COUNTED.sub(r"… \1s", text).strip(" :.")
    return text if len(text) <= _LONGEST else text[:_LONGEST] + MASK


def _masked(text: str) -> str:
    start, end = text.find("{"), text.rfind("}")
    if start < 0 or not re.match(r"\{ ?(?:['\"}]|\w+:)", text[start:]):
        return _PART.sub(_replacement, text)
    # A reply's body is replaced by what it says, since its other fields come and go. It may be cut short.
    end = end + 1 if end > start else len(text)
    said = (status or _masked(quoted[1:-1]).rstrip(".") for quoted, status in _FIELD.findall(text[start:end]))
    body = "; ".join(each for each in dict.fromkeys(said) if each not in ("", "error", MASK)) or MASK
    return _PART.sub(_replacement, text[:start]) + body + _PART.sub(_replacement, text[end:])


def _replacement(found: re.Match[str]) -> str:
    before = found.string[max(found.start() - 30, 0) : found.start()]
    match found.lastgroup:
        case "quoted":
            return _unquoted(found[0], before, found.string[found.end() : found.end() + 30])
        case "word":
            is_value = _BEFORE_AN_ID.search(before) and not _OWN_SETTING.search(before)
            return MASK if is_value or _is_id(found[0]) else found[0]
    return found[0] if found.lastgroup == "code" else MASK


def _unquoted(quoted: str, before: str, after: str) -> str:
    inner = quoted.lstrip("bu")[1:-1]
    words = inner.split()
    if len(words) > 1:
        # An exception's own message is in quotes after `KeyError`, and wherever it was printed by `repr`.
        is_sentence = any(word.isalpha() and not word[0].isupper() for word in words)
        return _masked(inner) if is_sentence and _RAISED_WITH.search(before) else MASK
    is_name = re.fullmatch(r"[^\W\d][\w.-]*", inner) and _PART.sub(_replacement, inner) == inner
    named = quoted[0] == "`" or _BEFORE_A_NAME.search(before) or _AFTER_A_NAME.match(after)
    if is_name and (named or (_KEY_ERROR.search(before) and _KEY.fullmatch(inner))):
        return quoted
    return quoted if before.endswith("criterion ") else MASK


def _is_id(word: str) -> bool:
    if not word.isalpha() and any(map(str.isdigit, word)):
        return True
    if len(word) < 5:
        return False
    # Letters drawn at random change case more often than the words of a name in camel case do.
    last = re.split("[-_.]", word)[-1]
    return bool(_PREFIXED_ID.fullmatch(word)) or 8 <= len(last) < 2.6 * len(_HUMP.findall(last))
