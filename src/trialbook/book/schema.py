"""The tables and views of the present format. docs/reference/book.md says what each column means.

A long text or a file is stored once, in `contents`. The tables whose names start with `stored_` have columns
without a type, which hold either a short value itself or the integer id of a long one. Each of those tables
has a view that looks the ids up, and all reading goes through the views.
"""

#: SQLite's `user_version`. A change to `TABLES` after a release needs a new number and a migration.
FORMAT_VERSION = 2

#: Each table and index takes a page even when it is empty, and a page that is part full wastes its rest.
PAGE_SIZE = 1024

#: In place of an id of `contents`, this stands for the trial's `answer`.
ANSWER = 0
#: In place of a step's output, this stands for the reasoning, text and tool calls of the step's message.
REPLY = -1


def _looked_up(column: str, may_be_answer: bool = False) -> str:
    answer = f"WHEN {column} = {ANSWER} THEN (SELECT answer FROM trials WHERE id = s.trial_id) "
    return (
        f"CASE WHEN typeof({column}) <> 'integer' THEN {column} {answer if may_be_answer else ''}"
        f"ELSE (SELECT value FROM contents WHERE id = {column}) END"
    )


def _as_json(column: str, may_be_answer: bool = False) -> str:
    """Text is stored bare, so that a step can share it with a message."""
    value = _looked_up(column, may_be_answer)
    return f"CASE WHEN {column}_is_text THEN json_quote({value}) ELSE {value} END"


_SINCE_FORMAT_1 = """
CREATE TABLE header (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE systems (
    name TEXT PRIMARY KEY, model TEXT, harness TEXT, effort TEXT, spec TEXT NOT NULL
);
CREATE TABLE tasks (id TEXT PRIMARY KEY, spec TEXT NOT NULL);
CREATE TABLE plan (
    system TEXT NOT NULL REFERENCES systems, task TEXT NOT NULL REFERENCES tasks, PRIMARY KEY (system, task)
) WITHOUT ROWID;
CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    system TEXT NOT NULL REFERENCES systems, task TEXT NOT NULL REFERENCES tasks, trial INTEGER NOT NULL,
    status TEXT NOT NULL, reward REAL, objective REAL, bound REAL,
    steps_total INTEGER, steps_correct INTEGER, step_rule TEXT,
    faults INTEGER, agent_faults INTEGER, interventions INTEGER,
    seconds REAL, cost_usd REAL, input_tokens INTEGER, output_tokens INTEGER, cached_tokens INTEGER,
    error TEXT, started REAL, answer TEXT, traceback TEXT, stderr TEXT,
    user_cost_usd REAL, spent_usd REAL NOT NULL,
    unkept TEXT, waiting INTEGER NOT NULL, replaced INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX one_of_each_trial ON trials (system, task, trial) WHERE NOT replaced;
CREATE TABLE wordings (id INTEGER PRIMARY KEY, text TEXT NOT NULL UNIQUE);
CREATE TABLE criteria (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    criterion TEXT NOT NULL, wording INTEGER NOT NULL REFERENCES wordings,
    met INTEGER, weight REAL NOT NULL, gate INTEGER NOT NULL, judge TEXT, reason TEXT, score REAL,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
CREATE TABLE verdicts (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    criterion TEXT NOT NULL, wording INTEGER NOT NULL REFERENCES wordings,
    met INTEGER, weight REAL NOT NULL, gate INTEGER NOT NULL, judge TEXT, reason TEXT,
    cost_usd REAL, input_tokens INTEGER, output_tokens INTEGER, given REAL NOT NULL, score REAL,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
CREATE VIEW latest AS SELECT * FROM verdicts v WHERE NOT EXISTS (
    SELECT 1 FROM verdicts later WHERE later.trial_id = v.trial_id AND later.position > v.position
    AND (later.criterion, later.wording) = (v.criterion, v.wording) AND later.judge IS v.judge
);
CREATE TABLE judges (name TEXT PRIMARY KEY, model TEXT NOT NULL, spec TEXT NOT NULL);
CREATE TABLE samples (
    id INTEGER PRIMARY KEY, method TEXT NOT NULL, seed INTEGER NOT NULL, population INTEGER NOT NULL,
    drawn REAL NOT NULL
);
CREATE TABLE sampled (
    item INTEGER PRIMARY KEY, sample INTEGER NOT NULL REFERENCES samples,
    trial_id INTEGER NOT NULL UNIQUE REFERENCES trials
);
CREATE TABLE faults (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    kind TEXT NOT NULL, detail TEXT NOT NULL, reached_agent INTEGER NOT NULL,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
"""

_MESSAGES = f"""SELECT trial_id, position, role,
    {_looked_up("content", may_be_answer=True)} AS content,
    {_looked_up("reasoning")} AS reasoning,
    {_looked_up("tool_call_id")} AS tool_call_id, is_error, parent
FROM stored_messages s"""

_REPLY_AS_JSON = """(
        SELECT '{' || substr(
            CASE WHEN m.reasoning <> '' THEN ', "reasoning": ' || json_quote(m.reasoning) ELSE '' END
            || CASE WHEN m.content <> '' THEN ', "text": ' || json_quote(m.content) ELSE '' END
            || coalesce(', "tool_calls": [' || (
                SELECT group_concat('{"name": ' || json_quote(name) || ', "arguments": ' || args || '}', ', ')
                FROM (SELECT name, coalesce(arguments, 'null') AS args FROM tool_calls c
                      WHERE c.trial_id = m.trial_id AND c.message = m.position ORDER BY c.position)
            ) || ']', ''), 3) || '}'
        FROM messages m WHERE m.trial_id = s.trial_id AND m.position = s.message)"""

ADDED_IN_FORMAT_2 = f"""
CREATE TABLE annotations (
    id INTEGER PRIMARY KEY, trial_id INTEGER NOT NULL REFERENCES trials,
    kind TEXT NOT NULL, name TEXT, wording INTEGER REFERENCES wordings, judge TEXT,
    met INTEGER, score REAL, value TEXT, reason TEXT, cited TEXT, sample INTEGER REFERENCES samples,
    cost_usd REAL, input_tokens INTEGER, output_tokens INTEGER, given REAL NOT NULL
);
CREATE INDEX annotations_by_trial ON annotations (trial_id);
CREATE TABLE contents (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, value NOT NULL);
CREATE INDEX contents_by_checksum ON contents (checksum);
CREATE TABLE stored_steps (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    kind TEXT NOT NULL, name TEXT NOT NULL,
    input, input_is_text INTEGER NOT NULL, output, output_is_text INTEGER NOT NULL, error,
    seconds REAL, started REAL, parent INTEGER,
    input_tokens INTEGER, output_tokens INTEGER, cached_tokens INTEGER, cost_usd REAL,
    call_id, message INTEGER,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
CREATE VIEW steps AS SELECT trial_id, position, kind, name,
    {_as_json("input")} AS input,
    CASE WHEN output = {REPLY} THEN {_REPLY_AS_JSON}
    ELSE {_as_json("output", may_be_answer=True)} END AS output,
    {_looked_up("error")} AS error,
    seconds, started, parent, input_tokens, output_tokens, cached_tokens, cost_usd,
    {_looked_up("call_id")} AS call_id, message
FROM stored_steps s;
CREATE TABLE stored_messages (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    role TEXT NOT NULL, content, reasoning, tool_call_id, is_error INTEGER NOT NULL, parent INTEGER,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
CREATE VIEW messages AS {_MESSAGES} WHERE position >= 0;
CREATE VIEW openings AS {_MESSAGES} WHERE position < 0;
CREATE TABLE stored_tool_calls (
    trial_id INTEGER NOT NULL REFERENCES trials, message INTEGER NOT NULL, position INTEGER NOT NULL,
    call_id, name TEXT NOT NULL, arguments,
    PRIMARY KEY (trial_id, message, position)
) WITHOUT ROWID;
CREATE VIEW tool_calls AS SELECT trial_id, message, position,
    {_looked_up("call_id")} AS call_id, name,
    {_looked_up("arguments")} AS arguments
FROM stored_tool_calls;
CREATE TABLE stored_attachments (
    trial_id INTEGER NOT NULL REFERENCES trials, message INTEGER NOT NULL, position INTEGER NOT NULL,
    type TEXT NOT NULL, name TEXT, content, url,
    PRIMARY KEY (trial_id, message, position)
) WITHOUT ROWID;
CREATE VIEW attachments AS SELECT trial_id, message, position, type, name,
    {_looked_up("content")} AS content,
    {_looked_up("url")} AS url
FROM stored_attachments;
CREATE TABLE stored_files (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL, name TEXT NOT NULL, content,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
CREATE VIEW files AS SELECT trial_id, position, name,
    {_looked_up("content")} AS content
FROM stored_files;
CREATE TABLE stored_extras (
    trial_id INTEGER NOT NULL REFERENCES trials, key TEXT NOT NULL, json NOT NULL,
    PRIMARY KEY (trial_id, key)
) WITHOUT ROWID;
CREATE VIEW extras AS SELECT trial_id, key,
    {_looked_up("json")} AS value
FROM stored_extras;
"""

TABLES = _SINCE_FORMAT_1 + ADDED_IN_FORMAT_2
