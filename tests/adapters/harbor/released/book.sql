PRAGMA application_id = 1416774251;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE criteria (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    criterion TEXT NOT NULL, wording INTEGER NOT NULL REFERENCES wordings,
    met INTEGER, weight REAL NOT NULL, gate INTEGER NOT NULL, judge TEXT, reason TEXT,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "criteria" VALUES(1,0,'verifier',1,1,1.0,0,NULL,'reward 1');
INSERT INTO "criteria" VALUES(2,0,'verifier',1,0,1.0,0,NULL,'reward 0');
INSERT INTO "criteria" VALUES(3,0,'verifier',1,1,1.0,0,NULL,'reward 1');
CREATE TABLE faults (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    kind TEXT NOT NULL, detail TEXT NOT NULL, reached_agent INTEGER NOT NULL,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
CREATE TABLE files (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL, name TEXT NOT NULL, content BLOB,
    PRIMARY KEY (trial_id, position)
);
CREATE TABLE header (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "header" VALUES('code','{}');
INSERT INTO "header" VALUES('cut_off_usd','0.0');
INSERT INTO "header" VALUES('digests','{"tasks": "97c8033f5be1bae3fd311634cb3273733dec9d4c8ee78508bf8fd8b42a1908a2", "systems": "1fdf5fd3d56c4d55aa4ffb5bfd49e784b54a511cc69270328ec54b6ffa679e84", "task files": "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a", "timeout": "1ba0363418c0b5c15b34817fcbd25ff7b1d43036f0635f81bf4f21a01b2ada60", "setup": "f2d662459c2047bf1aa0776090f41e66303648763ca510833d76f687d2cf95b6", "teardown": "2a2f018896ac9c6478ae22d8bd5e4ebf984a7b15a719506469cf8fad68d4ab99", "tools": "305edb7f8f4ea66657abbd5ebe75c6e1466b383a1166eceb847c87a401dc9fd2", "sandbox": "e7f6d8e483a87b6a37b36822d0fde9ba179af52d3f7b17732222c5e6cc42a730", "judges": "4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945"}');
INSERT INTO "header" VALUES('git_commit','null');
INSERT INTO "header" VALUES('git_dirty','null');
INSERT INTO "header" VALUES('given_files','{}');
INSERT INTO "header" VALUES('id','"6896bb98d33a4349a4a4a8525853628f"');
INSERT INTO "header" VALUES('name','"tasks"');
INSERT INTO "header" VALUES('notices','{}');
INSERT INTO "header" VALUES('panel','[]');
INSERT INTO "header" VALUES('selection','{}');
INSERT INTO "header" VALUES('settings','{"name": "tasks", "timeout": 3600.0, "concurrency": 1, "setup": "trialbook.starters.harbor.setup:Setup", "teardown": "trialbook.starters.harbor.trials:remove", "tools": {"shell": "shell"}, "sandbox": {"mode": "off"}}');
INSERT INTO "header" VALUES('started','1798205779.750915');
INSERT INTO "header" VALUES('trialbook_version','"0.1.0"');
INSERT INTO "header" VALUES('trials','1');
INSERT INTO "header" VALUES('until','{}');
CREATE TABLE judges (name TEXT PRIMARY KEY, model TEXT NOT NULL, spec TEXT NOT NULL);
CREATE TABLE plan (
    system TEXT NOT NULL REFERENCES systems, task TEXT NOT NULL REFERENCES tasks, PRIMARY KEY (system, task)
) WITHOUT ROWID;
INSERT INTO "plan" VALUES('nop','a');
INSERT INTO "plan" VALUES('nop','b');
INSERT INTO "plan" VALUES('oracle','a');
INSERT INTO "plan" VALUES('oracle','b');
CREATE TABLE sampled (
    item INTEGER PRIMARY KEY, sample INTEGER NOT NULL REFERENCES samples,
    trial_id INTEGER NOT NULL UNIQUE REFERENCES trials
);
INSERT INTO "sampled" VALUES(1,1,2);
INSERT INTO "sampled" VALUES(2,1,3);
INSERT INTO "sampled" VALUES(3,1,1);
CREATE TABLE samples (
    id INTEGER PRIMARY KEY, method TEXT NOT NULL, seed INTEGER NOT NULL, population INTEGER NOT NULL,
    drawn REAL NOT NULL
);
INSERT INTO "samples" VALUES(1,'random',1,3,1.79820578018577790255e+09);
CREATE TABLE steps (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    kind TEXT NOT NULL, name TEXT NOT NULL, input TEXT, output TEXT, error TEXT, seconds REAL,
    PRIMARY KEY (trial_id, position)
);
INSERT INTO "steps" VALUES(1,0,'action','solve.sh',NULL,'""',NULL,NULL);
INSERT INTO "steps" VALUES(3,0,'action','solve.sh',NULL,'""',NULL,NULL);
CREATE TABLE systems (
    name TEXT PRIMARY KEY, model TEXT, harness TEXT, effort TEXT, spec TEXT NOT NULL
);
INSERT INTO "systems" VALUES('oracle',NULL,NULL,NULL,'{"name": "oracle", "agent": {"python": "trialbook.starters.harbor.trials:oracle"}}');
INSERT INTO "systems" VALUES('nop',NULL,NULL,NULL,'{"name": "nop", "agent": {"python": "trialbook.starters.harbor.trials:nop"}, "stepless": true}');
CREATE TABLE tasks (id TEXT PRIMARY KEY, spec TEXT NOT NULL);
INSERT INTO "tasks" VALUES('a','{"id": "a", "prompt": "Write done to out.txt.\n", "criteria": [{"id": "verifier", "python": "trialbook.starters.harbor.trials:verify"}], "data": {"digest": "f3cc5f3cd0dbb153"}, "grader_timeout": 900.0}');
INSERT INTO "tasks" VALUES('b','{"id": "b", "prompt": "Write done to out.txt.\n", "criteria": [{"id": "verifier", "python": "trialbook.starters.harbor.trials:verify"}], "data": {"digest": "f3cc5f3cd0dbb153"}, "grader_timeout": 900.0}');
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
INSERT INTO "trials" VALUES(1,'oracle','a',1,'ok',1.0,NULL,NULL,1,1,'no_error',0,0,0,2.20617949998995754867e-02,NULL,NULL,NULL,NULL,NULL,1.79820577975946831704e+09,'',NULL,NULL,NULL,0.0,NULL,0,0);
INSERT INTO "trials" VALUES(2,'nop','a',1,'ok',0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,2.75505999979941407218e-04,NULL,NULL,NULL,NULL,NULL,1.79820577982664370534e+09,'',NULL,NULL,NULL,0.0,NULL,0,0);
INSERT INTO "trials" VALUES(3,'oracle','b',1,'ok',1.0,NULL,NULL,1,1,'no_error',0,0,0,2.26519000000280357198e-02,NULL,NULL,NULL,NULL,NULL,1.79820577985831522938e+09,'',NULL,NULL,NULL,0.0,NULL,0,0);
CREATE TABLE verdicts (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    criterion TEXT NOT NULL, wording INTEGER NOT NULL REFERENCES wordings,
    met INTEGER, weight REAL NOT NULL, gate INTEGER NOT NULL, judge TEXT, reason TEXT,
    cost_usd REAL, input_tokens INTEGER, output_tokens INTEGER, given REAL NOT NULL,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "verdicts" VALUES(1,0,'verifier',1,1,1.0,0,NULL,'reward 1',NULL,NULL,NULL,1.7982057798255851269e+09);
INSERT INTO "verdicts" VALUES(1,1,'verifier',1,1,1.0,0,'human:script',NULL,NULL,NULL,NULL,1.79820578095105409622e+09);
INSERT INTO "verdicts" VALUES(2,0,'verifier',1,0,1.0,0,NULL,'reward 0',NULL,NULL,NULL,1.79820577985800623887e+09);
INSERT INTO "verdicts" VALUES(2,1,'verifier',1,1,1.0,0,'human:script',NULL,NULL,NULL,NULL,1.79820578095097112656e+09);
INSERT INTO "verdicts" VALUES(3,0,'verifier',1,1,1.0,0,NULL,'reward 1',NULL,NULL,NULL,1.79820577991059947012e+09);
INSERT INTO "verdicts" VALUES(3,1,'verifier',1,1,1.0,0,'human:script',NULL,NULL,NULL,NULL,1.79820578095103216168e+09);
CREATE TABLE wordings (id INTEGER PRIMARY KEY, text TEXT NOT NULL UNIQUE);
INSERT INTO "wordings" VALUES(1,'{"digest": "b4854e457a5ace36", "python": "trialbook.starters.harbor.trials:verify"}');
CREATE UNIQUE INDEX one_of_each_trial ON trials (system, task, trial) WHERE NOT replaced;
CREATE VIEW latest AS SELECT * FROM verdicts v WHERE NOT EXISTS (
    SELECT 1 FROM verdicts later WHERE later.trial_id = v.trial_id AND later.position > v.position
    AND (later.criterion, later.wording) = (v.criterion, v.wording) AND later.judge IS v.judge
);
COMMIT;
