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
INSERT INTO "contents" VALUES(1,3256302360,X'89504E470D0A1A0A0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000');
INSERT INTO "contents" VALUES(2,2454630241,'Die Lampe kostet 19,90 €, und sie wird in drei Tagen geliefert.');
CREATE TABLE criteria (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    criterion TEXT NOT NULL, wording INTEGER NOT NULL REFERENCES wordings,
    met INTEGER, weight REAL NOT NULL, gate INTEGER NOT NULL, judge TEXT, reason TEXT, score REAL,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "criteria" VALUES(1,0,'expect',1,0,1.0,0,NULL,'must equal "done"; found "The lamp costs 19.90 €, and it comes within three days."',NULL);
CREATE TABLE faults (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    kind TEXT NOT NULL, detail TEXT NOT NULL, reached_agent INTEGER NOT NULL,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
CREATE TABLE header (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "header" VALUES('code','{}');
INSERT INTO "header" VALUES('code_syntax','{}');
INSERT INTO "header" VALUES('cut_off_usd','0.0');
INSERT INTO "header" VALUES('digest_aliases','{}');
INSERT INTO "header" VALUES('digests','{"tasks": "a2ede8d5aa9750ec49362382bd64becd652fc11361c9455c7488d3c8dac50737", "systems": "7285f994022a894128a6de3bf8d497492aed014be572f869cc044ae8af6aa6cd", "task files": "ed46455e44001f855ad940509972fea426e5f8269c9ba5bde2be10d0e8f1f8ac", "setup": "f664a1232e83b09579df8f2baf34a1139d1c19c56f715a67f4c273782e96ebdb", "tools": "c2e67046b95907a5307e5e2222cec861f3881e5f6acb2c8ff563c9ce34a9d00e", "prices": "1f61a71037bc467f7707ed4311c049ac29c3e33be662838f8a51d17e26692806", "judges": "4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945"}');
INSERT INTO "header" VALUES('endpoints_called','{}');
INSERT INTO "header" VALUES('git_commit','null');
INSERT INTO "header" VALUES('git_dirty','null');
INSERT INTO "header" VALUES('given_files','{"dot.png": "ee4da6702264c466"}');
INSERT INTO "header" VALUES('id','"855225489b1e4406825be3ce226e5153"');
INSERT INTO "header" VALUES('name','"suite"');
INSERT INTO "header" VALUES('notice_messages','{}');
INSERT INTO "header" VALUES('notices','{}');
INSERT INTO "header" VALUES('panel','[]');
INSERT INTO "header" VALUES('selection','{}');
INSERT INTO "header" VALUES('settings','{"setup": "__main__:run_tool_loop.<locals>.<lambda>", "tools": {"read": "__main__:run_tool_loop.<locals>.read"}, "prices": {"m": {"input": 1.0, "output": 2.0}}}');
INSERT INTO "header" VALUES('started','1798209654.4660392');
INSERT INTO "header" VALUES('trialbook_version','"0.1.0"');
INSERT INTO "header" VALUES('trials','1');
INSERT INTO "header" VALUES('until','{}');
CREATE TABLE judges (name TEXT PRIMARY KEY, model TEXT NOT NULL, spec TEXT NOT NULL);
CREATE TABLE plan (
    system TEXT NOT NULL REFERENCES systems, task TEXT NOT NULL REFERENCES tasks, PRIMARY KEY (system, task)
) WITHOUT ROWID;
INSERT INTO "plan" VALUES('s','a');
CREATE TABLE sampled (
    item INTEGER PRIMARY KEY, sample INTEGER NOT NULL REFERENCES samples,
    trial_id INTEGER NOT NULL UNIQUE REFERENCES trials
);
CREATE TABLE samples (
    id INTEGER PRIMARY KEY, method TEXT NOT NULL, seed INTEGER NOT NULL, population INTEGER NOT NULL,
    drawn REAL NOT NULL
);
CREATE TABLE stored_attachments (
    trial_id INTEGER NOT NULL REFERENCES trials, message INTEGER NOT NULL, position INTEGER NOT NULL,
    type TEXT NOT NULL, name TEXT, content, url,
    PRIMARY KEY (trial_id, message, position)
) WITHOUT ROWID;
INSERT INTO "stored_attachments" VALUES(1,-1,0,'image/png','dot.png',1,NULL);
INSERT INTO "stored_attachments" VALUES(1,1,0,'image/png','dot.png',1,NULL);
CREATE TABLE stored_extras (
    trial_id INTEGER NOT NULL REFERENCES trials, key TEXT NOT NULL, json NOT NULL,
    PRIMARY KEY (trial_id, key)
) WITHOUT ROWID;
INSERT INTO "stored_extras" VALUES(1,'context','{"shelf": 2}');
INSERT INTO "stored_extras" VALUES(1,'state','{"read": {"$": "set", "value": [7]}}');
CREATE TABLE stored_files (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL, name TEXT NOT NULL, content,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
CREATE TABLE stored_messages (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    role TEXT NOT NULL, content, reasoning, tool_call_id, is_error INTEGER NOT NULL, parent INTEGER,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "stored_messages" VALUES(1,-2,'system','Be brief.',NULL,NULL,0,NULL);
INSERT INTO "stored_messages" VALUES(1,-1,'user','Read on.',NULL,NULL,0,NULL);
INSERT INTO "stored_messages" VALUES(1,0,'system','Be brief.',NULL,NULL,0,NULL);
INSERT INTO "stored_messages" VALUES(1,1,'user','Read on.

Context: {"shelf": 2}',NULL,NULL,0,0);
INSERT INTO "stored_messages" VALUES(1,2,'assistant','One moment.','Hm.',NULL,0,1);
INSERT INTO "stored_messages" VALUES(1,3,'tool',2,NULL,'c1',0,2);
INSERT INTO "stored_messages" VALUES(1,4,'assistant',0,NULL,NULL,0,3);
CREATE TABLE stored_steps (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    kind TEXT NOT NULL, name TEXT NOT NULL,
    input, input_is_text INTEGER NOT NULL, output, output_is_text INTEGER NOT NULL, error,
    seconds REAL, started REAL, parent INTEGER,
    input_tokens INTEGER, output_tokens INTEGER, cached_tokens INTEGER, cost_usd REAL,
    call_id, message INTEGER,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "stored_steps" VALUES(1,0,'model','m',NULL,0,-1,0,NULL,0.00924327099983202,1.79820965455269265176e+09,NULL,1000,30,NULL,0.00106,'chatcmpl-c1',2);
INSERT INTO "stored_steps" VALUES(1,1,'tool','read','{"page": 7}',0,2,1,NULL,5.64379399929748615249e-03,1.79820965456220149998e+09,NULL,NULL,NULL,NULL,NULL,'c1',3);
INSERT INTO "stored_steps" VALUES(1,2,'model','m',NULL,0,0,1,NULL,1.03564159999223193153e-02,1.79820965456811165811e+09,NULL,1000,30,NULL,0.00106,'chatcmpl-c2',4);
CREATE TABLE stored_tool_calls (
    trial_id INTEGER NOT NULL REFERENCES trials, message INTEGER NOT NULL, position INTEGER NOT NULL,
    call_id, name TEXT NOT NULL, arguments,
    PRIMARY KEY (trial_id, message, position)
) WITHOUT ROWID;
INSERT INTO "stored_tool_calls" VALUES(1,2,0,'c1','read','{"page": 7}');
CREATE TABLE systems (
    name TEXT PRIMARY KEY, model TEXT, harness TEXT, effort TEXT, spec TEXT NOT NULL
);
INSERT INTO "systems" VALUES('s','m',NULL,NULL,'{"name": "s", "agent": {"openai": "http://127.0.0.1:43219"}, "model": "m"}');
CREATE TABLE tasks (id TEXT PRIMARY KEY, spec TEXT NOT NULL);
INSERT INTO "tasks" VALUES('a','{"id": "a", "prompt": "Read on.", "attachments": ["dot.png"], "system_prompt": "Be brief.", "expect": "done", "context": {"shelf": 2}}');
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
INSERT INTO "trials" VALUES(1,'s','a',1,'ok',NULL,NULL,NULL,3,3,'no_error',0,0,0,2.65644529999917722307e-02,0.00212,2000,60,NULL,NULL,1.79820965453957605367e+09,'The lamp costs 19.90 €, and it comes within three days.',NULL,NULL,NULL,0.00212,NULL,0,0);
CREATE TABLE verdicts (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    criterion TEXT NOT NULL, wording INTEGER NOT NULL REFERENCES wordings,
    met INTEGER, weight REAL NOT NULL, gate INTEGER NOT NULL, judge TEXT, reason TEXT,
    cost_usd REAL, input_tokens INTEGER, output_tokens INTEGER, given REAL NOT NULL, score REAL,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "verdicts" VALUES(1,0,'expect',1,0,1.0,0,NULL,'must equal "done"; found "The lamp costs 19.90 €, and it comes within three days."',NULL,NULL,NULL,1.79820965458535599705e+09,NULL);
CREATE TABLE wordings (id INTEGER PRIMARY KEY, text TEXT NOT NULL UNIQUE);
INSERT INTO "wordings" VALUES(1,'{"equals": "done"}');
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
