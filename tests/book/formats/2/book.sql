PRAGMA application_id = 1416774251;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE annotations (
    id INTEGER PRIMARY KEY, trial_id INTEGER NOT NULL REFERENCES trials,
    kind TEXT NOT NULL, name TEXT, wording INTEGER REFERENCES wordings, judge TEXT,
    met INTEGER, score REAL, value TEXT, reason TEXT, cited TEXT, sample INTEGER REFERENCES samples,
    cost_usd REAL, input_tokens INTEGER, output_tokens INTEGER, given REAL NOT NULL
);
CREATE TABLE contents (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, value NOT NULL);
CREATE TABLE criteria (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    criterion TEXT NOT NULL, wording INTEGER NOT NULL REFERENCES wordings,
    met INTEGER, weight REAL NOT NULL, gate INTEGER NOT NULL, judge TEXT, reason TEXT, score REAL,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "criteria" VALUES(1,0,'amount',1,1,3.0,0,NULL,NULL,NULL);
INSERT INTO "criteria" VALUES(1,1,'polite',2,1,1.0,0,'a','I looked.',NULL);
INSERT INTO "criteria" VALUES(2,0,'expect',3,1,1.0,0,NULL,NULL,NULL);
INSERT INTO "criteria" VALUES(3,0,'expect',3,1,1.0,0,NULL,NULL,NULL);
INSERT INTO "criteria" VALUES(4,0,'amount',1,1,3.0,0,NULL,NULL,NULL);
INSERT INTO "criteria" VALUES(4,1,'polite',2,0,1.0,0,'a','I looked.',NULL);
CREATE TABLE faults (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    kind TEXT NOT NULL, detail TEXT NOT NULL, reached_agent INTEGER NOT NULL,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "faults" VALUES(1,0,'rate_limit','429 from the model',1);
CREATE TABLE header (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "header" VALUES('code','{"desk.py": "fc94b8164051334723aa9afc8ef4bdf277dfe6d73ad51ea627be54e68b99ff8d"}');
INSERT INTO "header" VALUES('code_syntax','{"fc94b8164051334723aa9afc8ef4bdf277dfe6d73ad51ea627be54e68b99ff8d": "1fed1a18195e64ff"}');
INSERT INTO "header" VALUES('cut_off_usd','2.220446049250313e-16');
INSERT INTO "header" VALUES('digest_aliases','{}');
INSERT INTO "header" VALUES('digests','{"tasks": "865bc9884b35fde4ec1138f5edfc1fac35989bad65c326f1fcbf0899e8ec2829", "systems": "259a81235b9c2b1f20ef7852795cd0d16245c1a872977d87f0568894ff8f701f", "task files": "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a", "trials": "d4735e3a265e16eee03f59718b9b5d03019c07d8b6c51f90da3a666eec13ab35", "tools": "e83064885f77d16ce9ac6495ebdc37b0c54d18eab44d9acf54aac4fbc6286b4e", "judges": "1d3fdcc44660a9a90ddbd958b5ba4ff361ccd0943de81265fb994bddce94fb2e", "prices": "abe72870645e7080140f03c0504ec1f9851b005bebd5e197326d166076084d24"}');
INSERT INTO "header" VALUES('endpoints_called','{}');
INSERT INTO "header" VALUES('git_commit','null');
INSERT INTO "header" VALUES('git_dirty','null');
INSERT INTO "header" VALUES('given_files','{}');
INSERT INTO "header" VALUES('id','"501b4966171d4c53a409c0c48356b176"');
INSERT INTO "header" VALUES('name','"kept"');
INSERT INTO "header" VALUES('notice_messages','{}');
INSERT INTO "header" VALUES('notices','{}');
INSERT INTO "header" VALUES('panel','["a"]');
INSERT INTO "header" VALUES('selection','{}');
INSERT INTO "header" VALUES('settings','{"name": "kept", "trials": 2, "concurrency": 1, "tools": {"find_order": "desk:find_order"}, "judges": [{"openai": "http://127.0.0.1:34781", "backoff": 0.0, "model": "a"}], "prices": {"a": {"input": 1000.0, "output": 2000.0}}}');
INSERT INTO "header" VALUES('started','1798209647.1417098');
INSERT INTO "header" VALUES('trialbook_version','"0.1.0"');
INSERT INTO "header" VALUES('trials','2');
INSERT INTO "header" VALUES('until','{}');
CREATE TABLE judges (name TEXT PRIMARY KEY, model TEXT NOT NULL, spec TEXT NOT NULL);
INSERT INTO "judges" VALUES('a','a','{"openai": "http://127.0.0.1:34781", "backoff": 0.0, "model": "a"}');
CREATE TABLE plan (
    system TEXT NOT NULL REFERENCES systems, task TEXT NOT NULL REFERENCES tasks, PRIMARY KEY (system, task)
) WITHOUT ROWID;
INSERT INTO "plan" VALUES('desk','007');
INSERT INTO "plan" VALUES('desk','note');
INSERT INTO "plan" VALUES('desk','refund');
CREATE TABLE sampled (
    item INTEGER PRIMARY KEY, sample INTEGER NOT NULL REFERENCES samples,
    trial_id INTEGER NOT NULL UNIQUE REFERENCES trials
);
INSERT INTO "sampled" VALUES(1,1,1);
INSERT INTO "sampled" VALUES(2,1,4);
CREATE TABLE samples (
    id INTEGER PRIMARY KEY, method TEXT NOT NULL, seed INTEGER NOT NULL, population INTEGER NOT NULL,
    drawn REAL NOT NULL
);
INSERT INTO "samples" VALUES(1,'random',1,2,1.79820965137441444395e+09);
CREATE TABLE stored_attachments (
    trial_id INTEGER NOT NULL REFERENCES trials, message INTEGER NOT NULL, position INTEGER NOT NULL,
    type TEXT NOT NULL, name TEXT, content, url,
    PRIMARY KEY (trial_id, message, position)
) WITHOUT ROWID;
CREATE TABLE stored_extras (
    trial_id INTEGER NOT NULL REFERENCES trials, key TEXT NOT NULL, json NOT NULL,
    PRIMARY KEY (trial_id, key)
) WITHOUT ROWID;
CREATE TABLE stored_files (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL, name TEXT NOT NULL, content,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "stored_files" VALUES(2,0,'note.bin',X'00FF426C75652E');
CREATE TABLE stored_messages (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    role TEXT NOT NULL, content, reasoning, tool_call_id, is_error INTEGER NOT NULL, parent INTEGER,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "stored_messages" VALUES(1,0,'user','Refund order 1042.',NULL,NULL,0,NULL);
INSERT INTO "stored_messages" VALUES(1,1,'assistant',NULL,NULL,NULL,0,0);
INSERT INTO "stored_messages" VALUES(1,2,'tool','{"amount": 19.9}',NULL,'step-1',0,1);
INSERT INTO "stored_messages" VALUES(1,3,'assistant',0,NULL,NULL,0,2);
INSERT INTO "stored_messages" VALUES(2,0,'user','Note the colour.',NULL,NULL,0,NULL);
INSERT INTO "stored_messages" VALUES(2,1,'assistant',NULL,NULL,NULL,0,0);
INSERT INTO "stored_messages" VALUES(2,2,'tool','Blue.',NULL,'step-1',0,1);
INSERT INTO "stored_messages" VALUES(2,3,'assistant',0,NULL,NULL,0,2);
INSERT INTO "stored_messages" VALUES(3,0,'user','Say done.',NULL,NULL,0,NULL);
INSERT INTO "stored_messages" VALUES(3,1,'assistant',0,NULL,NULL,0,0);
INSERT INTO "stored_messages" VALUES(4,0,'user','Refund order 1042.',NULL,NULL,0,NULL);
INSERT INTO "stored_messages" VALUES(4,1,'assistant',NULL,NULL,NULL,0,0);
INSERT INTO "stored_messages" VALUES(4,2,'tool','{"amount": 19.9}',NULL,'step-1',0,1);
INSERT INTO "stored_messages" VALUES(4,3,'assistant',0,NULL,NULL,0,2);
INSERT INTO "stored_messages" VALUES(5,0,'user','Note the colour.',NULL,NULL,0,NULL);
CREATE TABLE stored_steps (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    kind TEXT NOT NULL, name TEXT NOT NULL,
    input, input_is_text INTEGER NOT NULL, output, output_is_text INTEGER NOT NULL, error,
    seconds REAL, started REAL, parent INTEGER,
    input_tokens INTEGER, output_tokens INTEGER, cached_tokens INTEGER, cost_usd REAL,
    call_id, message INTEGER,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "stored_steps" VALUES(1,0,'tool','find_order','{"order": "1042"}',0,'{"amount": 19.9}',0,NULL,7.35769999664626084268e-05,1.79820964729744911187e+09,NULL,NULL,NULL,NULL,NULL,NULL,2);
INSERT INTO "stored_steps" VALUES(2,0,'person','ask','Which colour?',1,'Blue.',1,NULL,NULL,1.79820964735566902158e+09,NULL,NULL,NULL,NULL,NULL,NULL,2);
INSERT INTO "stored_steps" VALUES(4,0,'tool','find_order','{"order": "1042"}',0,'{"amount": 19.9}',0,NULL,9.58000000537140294909e-05,1.79820964737786650653e+09,NULL,NULL,NULL,NULL,NULL,NULL,2);
CREATE TABLE stored_tool_calls (
    trial_id INTEGER NOT NULL REFERENCES trials, message INTEGER NOT NULL, position INTEGER NOT NULL,
    call_id, name TEXT NOT NULL, arguments,
    PRIMARY KEY (trial_id, message, position)
) WITHOUT ROWID;
INSERT INTO "stored_tool_calls" VALUES(1,1,0,'step-1','find_order','{"order": "1042"}');
INSERT INTO "stored_tool_calls" VALUES(2,1,0,'step-1','ask','"Which colour?"');
INSERT INTO "stored_tool_calls" VALUES(4,1,0,'step-1','find_order','{"order": "1042"}');
CREATE TABLE systems (
    name TEXT PRIMARY KEY, model TEXT, harness TEXT, effort TEXT, spec TEXT NOT NULL
);
INSERT INTO "systems" VALUES('desk','m',NULL,NULL,'{"name": "desk", "agent": {"python": "desk:solve"}, "model": "m"}');
CREATE TABLE tasks (id TEXT PRIMARY KEY, spec TEXT NOT NULL);
INSERT INTO "tasks" VALUES('refund','{"id": "refund", "prompt": "Refund order 1042.", "criteria": [{"id": "amount", "weight": 3.0, "contains": "19.90"}, {"id": "polite", "judge": "It says sorry"}], "domain": "billing"}');
INSERT INTO "tasks" VALUES('note','{"id": "note", "prompt": "Note the colour.", "expect": "done", "hints": [{"answer": "Blue."}], "timeout": 2.0}');
INSERT INTO "tasks" VALUES('007','{"id": "007", "prompt": "Say done.", "expect": "done"}');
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
INSERT INTO "trials" VALUES(1,'desk','refund',1,'ok',NULL,NULL,NULL,1,1,'no_error',1,1,0,1.80760350003765779547e-02,0.25,100,10,NULL,NULL,1.79820964727964520456e+09,'We are sorry. 19.90 € is on its way.',NULL,NULL,NULL,0.37,NULL,0,0);
INSERT INTO "trials" VALUES(2,'desk','note',1,'ok',NULL,NULL,NULL,1,1,'no_error',0,0,1,1.25016000001778593286e-02,0.25,100,10,NULL,NULL,1.79820964734354805944e+09,'done',NULL,NULL,NULL,0.25,NULL,0,0);
INSERT INTO "trials" VALUES(3,'desk','007',1,'ok',NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,5.7596810001996345818e-03,0.25,100,10,NULL,NULL,1.79820964736373853677e+09,'done',NULL,NULL,NULL,0.25,NULL,0,0);
INSERT INTO "trials" VALUES(4,'desk','refund',2,'ok',NULL,NULL,NULL,1,1,'no_error',0,0,0,7.67388399981427937746e-03,0.25,100,10,NULL,NULL,1.79820964737054181099e+09,'19.90 €.',NULL,NULL,NULL,0.37,NULL,0,0);
INSERT INTO "trials" VALUES(5,'desk','note',2,'timeout',NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,2.0,0.25,100,10,NULL,'no answer within 2 s',1.79820964740726041788e+09,NULL,NULL,NULL,NULL,0.25,NULL,0,0);
CREATE TABLE verdicts (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    criterion TEXT NOT NULL, wording INTEGER NOT NULL REFERENCES wordings,
    met INTEGER, weight REAL NOT NULL, gate INTEGER NOT NULL, judge TEXT, reason TEXT,
    cost_usd REAL, input_tokens INTEGER, output_tokens INTEGER, given REAL NOT NULL, score REAL,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "verdicts" VALUES(1,0,'amount',1,1,3.0,0,NULL,NULL,NULL,NULL,NULL,1.79820964729854273793e+09,NULL);
INSERT INTO "verdicts" VALUES(1,1,'polite',2,1,1.0,0,'a','I looked.',0.12,100,10,1.79820964734290695188e+09,NULL);
INSERT INTO "verdicts" VALUES(1,2,'polite',2,1,1.0,0,'human:script',NULL,NULL,NULL,NULL,1.7982096542020673752e+09,NULL);
INSERT INTO "verdicts" VALUES(2,0,'expect',3,1,1.0,0,NULL,NULL,NULL,NULL,NULL,1.79820964736317634577e+09,NULL);
INSERT INTO "verdicts" VALUES(3,0,'expect',3,1,1.0,0,NULL,NULL,NULL,NULL,NULL,1.79820964737023067476e+09,NULL);
INSERT INTO "verdicts" VALUES(4,0,'amount',1,1,3.0,0,NULL,NULL,NULL,NULL,NULL,1.79820964738382983207e+09,NULL);
INSERT INTO "verdicts" VALUES(4,1,'polite',2,0,1.0,0,'a','I looked.',0.12,100,10,1.79820964740689206128e+09,NULL);
INSERT INTO "verdicts" VALUES(4,2,'polite',2,1,1.0,0,'human:script',NULL,NULL,NULL,NULL,1.79820965420211625104e+09,NULL);
CREATE TABLE wordings (id INTEGER PRIMARY KEY, text TEXT NOT NULL UNIQUE);
INSERT INTO "wordings" VALUES(1,'{"contains": "19.90"}');
INSERT INTO "wordings" VALUES(2,'{"judge": "It says sorry"}');
INSERT INTO "wordings" VALUES(3,'{"equals": "done"}');
CREATE UNIQUE INDEX one_of_each_trial ON trials (system, task, trial) WHERE NOT replaced;
CREATE VIEW latest AS SELECT * FROM verdicts v WHERE NOT EXISTS (
    SELECT 1 FROM verdicts later WHERE later.trial_id = v.trial_id AND later.position > v.position
    AND (later.criterion, later.wording) = (v.criterion, v.wording) AND later.judge IS v.judge
);
CREATE INDEX annotations_by_trial ON annotations (trial_id);
CREATE INDEX contents_by_checksum ON contents (checksum);
CREATE VIEW steps AS SELECT trial_id, position, kind, name,
    CASE WHEN input_is_text THEN json_quote(CASE WHEN typeof(input) <> 'integer' THEN input ELSE (SELECT value FROM contents WHERE id = input) END) ELSE CASE WHEN typeof(input) <> 'integer' THEN input ELSE (SELECT value FROM contents WHERE id = input) END END AS input,
    CASE WHEN output = -1 THEN (
        SELECT '{' || substr(
            CASE WHEN m.reasoning <> '' THEN ', "reasoning": ' || json_quote(m.reasoning) ELSE '' END
            || CASE WHEN m.content <> '' THEN ', "text": ' || json_quote(m.content) ELSE '' END
            || coalesce(', "tool_calls": [' || (
                SELECT group_concat('{"name": ' || json_quote(name) || ', "arguments": ' || args || '}', ', ')
                FROM (SELECT name, coalesce(arguments, 'null') AS args FROM tool_calls c
                      WHERE c.trial_id = m.trial_id AND c.message = m.position ORDER BY c.position)
            ) || ']', ''), 3) || '}'
        FROM messages m WHERE m.trial_id = s.trial_id AND m.position = s.message)
    ELSE CASE WHEN output_is_text THEN json_quote(CASE WHEN typeof(output) <> 'integer' THEN output WHEN output = 0 THEN (SELECT answer FROM trials WHERE id = s.trial_id) ELSE (SELECT value FROM contents WHERE id = output) END) ELSE CASE WHEN typeof(output) <> 'integer' THEN output WHEN output = 0 THEN (SELECT answer FROM trials WHERE id = s.trial_id) ELSE (SELECT value FROM contents WHERE id = output) END END END AS output,
    CASE WHEN typeof(error) <> 'integer' THEN error ELSE (SELECT value FROM contents WHERE id = error) END AS error,
    seconds, started, parent, input_tokens, output_tokens, cached_tokens, cost_usd,
    CASE WHEN typeof(call_id) <> 'integer' THEN call_id ELSE (SELECT value FROM contents WHERE id = call_id) END AS call_id, message
FROM stored_steps s;
CREATE VIEW messages AS SELECT trial_id, position, role,
    CASE WHEN typeof(content) <> 'integer' THEN content WHEN content = 0 THEN (SELECT answer FROM trials WHERE id = s.trial_id) ELSE (SELECT value FROM contents WHERE id = content) END AS content,
    CASE WHEN typeof(reasoning) <> 'integer' THEN reasoning ELSE (SELECT value FROM contents WHERE id = reasoning) END AS reasoning,
    CASE WHEN typeof(tool_call_id) <> 'integer' THEN tool_call_id ELSE (SELECT value FROM contents WHERE id = tool_call_id) END AS tool_call_id, is_error, parent
FROM stored_messages s WHERE position >= 0;
CREATE VIEW openings AS SELECT trial_id, position, role,
    CASE WHEN typeof(content) <> 'integer' THEN content WHEN content = 0 THEN (SELECT answer FROM trials WHERE id = s.trial_id) ELSE (SELECT value FROM contents WHERE id = content) END AS content,
    CASE WHEN typeof(reasoning) <> 'integer' THEN reasoning ELSE (SELECT value FROM contents WHERE id = reasoning) END AS reasoning,
    CASE WHEN typeof(tool_call_id) <> 'integer' THEN tool_call_id ELSE (SELECT value FROM contents WHERE id = tool_call_id) END AS tool_call_id, is_error, parent
FROM stored_messages s WHERE position < 0;
CREATE VIEW tool_calls AS SELECT trial_id, message, position,
    CASE WHEN typeof(call_id) <> 'integer' THEN call_id ELSE (SELECT value FROM contents WHERE id = call_id) END AS call_id, name,
    CASE WHEN typeof(arguments) <> 'integer' THEN arguments ELSE (SELECT value FROM contents WHERE id = arguments) END AS arguments
FROM stored_tool_calls;
CREATE VIEW attachments AS SELECT trial_id, message, position, type, name,
    CASE WHEN typeof(content) <> 'integer' THEN content ELSE (SELECT value FROM contents WHERE id = content) END AS content,
    CASE WHEN typeof(url) <> 'integer' THEN url ELSE (SELECT value FROM contents WHERE id = url) END AS url
FROM stored_attachments;
CREATE VIEW files AS SELECT trial_id, position, name,
    CASE WHEN typeof(content) <> 'integer' THEN content ELSE (SELECT value FROM contents WHERE id = content) END AS content
FROM stored_files;
CREATE VIEW extras AS SELECT trial_id, key,
    CASE WHEN typeof(json) <> 'integer' THEN json ELSE (SELECT value FROM contents WHERE id = json) END AS value
FROM stored_extras;
COMMIT;
