PRAGMA application_id = 1416774251;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE criteria (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    criterion TEXT NOT NULL, wording INTEGER NOT NULL REFERENCES wordings,
    met INTEGER, weight REAL NOT NULL, gate INTEGER NOT NULL, judge TEXT, reason TEXT,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "criteria" VALUES(1,0,'amount',1,1,3.0,0,NULL,NULL);
INSERT INTO "criteria" VALUES(1,1,'polite',2,1,1.0,0,'a','I looked.');
INSERT INTO "criteria" VALUES(2,0,'expect',3,1,1.0,0,NULL,NULL);
INSERT INTO "criteria" VALUES(3,0,'expect',3,1,1.0,0,NULL,NULL);
INSERT INTO "criteria" VALUES(4,0,'amount',1,1,3.0,0,NULL,NULL);
INSERT INTO "criteria" VALUES(4,1,'polite',2,0,1.0,0,'a','I looked.');
CREATE TABLE faults (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    kind TEXT NOT NULL, detail TEXT NOT NULL, reached_agent INTEGER NOT NULL,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "faults" VALUES(1,0,'rate_limit','429 from the model',1);
CREATE TABLE files (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL, name TEXT NOT NULL, content BLOB,
    PRIMARY KEY (trial_id, position)
);
INSERT INTO "files" VALUES(2,0,'note.bin',X'00FF426C75652E');
CREATE TABLE header (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "header" VALUES('code','{"desk.py": "fc94b8164051334723aa9afc8ef4bdf277dfe6d73ad51ea627be54e68b99ff8d"}');
INSERT INTO "header" VALUES('cut_off_usd','2.220446049250313e-16');
INSERT INTO "header" VALUES('digests','{"tasks": "865bc9884b35fde4ec1138f5edfc1fac35989bad65c326f1fcbf0899e8ec2829", "systems": "259a81235b9c2b1f20ef7852795cd0d16245c1a872977d87f0568894ff8f701f", "task files": "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a", "trials": "d4735e3a265e16eee03f59718b9b5d03019c07d8b6c51f90da3a666eec13ab35", "tools": "e83064885f77d16ce9ac6495ebdc37b0c54d18eab44d9acf54aac4fbc6286b4e", "judges": "1d3fdcc44660a9a90ddbd958b5ba4ff361ccd0943de81265fb994bddce94fb2e", "prices": "abe72870645e7080140f03c0504ec1f9851b005bebd5e197326d166076084d24"}');
INSERT INTO "header" VALUES('git_commit','null');
INSERT INTO "header" VALUES('git_dirty','null');
INSERT INTO "header" VALUES('given_files','{}');
INSERT INTO "header" VALUES('id','"610be5cd7b364fdd9499366a7e68f61e"');
INSERT INTO "header" VALUES('name','"kept"');
INSERT INTO "header" VALUES('notices','{}');
INSERT INTO "header" VALUES('panel','["a"]');
INSERT INTO "header" VALUES('selection','{}');
INSERT INTO "header" VALUES('settings','{"name": "kept", "trials": 2, "concurrency": 1, "tools": {"find_order": "desk:find_order"}, "judges": [{"openai": "http://127.0.0.1:44149", "backoff": 0.0, "model": "a"}], "prices": {"a": {"input": 1000.0, "output": 2000.0}}}');
INSERT INTO "header" VALUES('started','1798189099.1742496');
INSERT INTO "header" VALUES('trialbook_version','"0.1.0"');
INSERT INTO "header" VALUES('trials','2');
INSERT INTO "header" VALUES('until','{}');
CREATE TABLE judges (name TEXT PRIMARY KEY, model TEXT NOT NULL, spec TEXT NOT NULL);
INSERT INTO "judges" VALUES('a','a','{"openai": "http://127.0.0.1:44149", "backoff": 0.0, "model": "a"}');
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
INSERT INTO "samples" VALUES(1,'random',1,2,1.7981891023666288853e+09);
CREATE TABLE steps (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    kind TEXT NOT NULL, name TEXT NOT NULL, input TEXT, output TEXT, error TEXT, seconds REAL,
    PRIMARY KEY (trial_id, position)
);
INSERT INTO "steps" VALUES(1,0,'tool','find_order','{"order": "1042"}','{"amount": 19.9}',NULL,5.94010000440903240814e-05);
INSERT INTO "steps" VALUES(2,0,'person','ask','"Which colour?"','"Blue."',NULL,NULL);
INSERT INTO "steps" VALUES(4,0,'tool','find_order','{"order": "1042"}','{"amount": 19.9}',NULL,4.49439999101741705089e-05);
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
INSERT INTO "trials" VALUES(1,'desk','refund',1,'ok',NULL,NULL,NULL,1,1,'no_error',1,1,0,1.07348469998669315828e-02,0.25,100,10,NULL,NULL,1.79818909920953679077e+09,'We are sorry. 19.90 € is on its way.',NULL,NULL,NULL,0.37,NULL,0,0);
INSERT INTO "trials" VALUES(2,'desk','note',1,'ok',NULL,NULL,NULL,1,1,'no_error',0,0,1,7.82489800008079328108e-03,0.25,100,10,NULL,NULL,1.79818909924373555178e+09,'done',NULL,NULL,NULL,0.25,NULL,0,0);
INSERT INTO "trials" VALUES(3,'desk','007',1,'ok',NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,9.58467999907952616922e-04,0.25,100,10,NULL,NULL,1.7981890992534196377e+09,'done',NULL,NULL,NULL,0.25,NULL,0,0);
INSERT INTO "trials" VALUES(4,'desk','refund',2,'ok',NULL,NULL,NULL,1,1,'no_error',0,0,0,4.11979799991968320682e-03,0.25,100,10,NULL,NULL,1.79818909925507426257e+09,'19.90 €.',NULL,NULL,NULL,0.37,NULL,0,0);
INSERT INTO "trials" VALUES(5,'desk','note',2,'timeout',NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,2.0,0.25,100,10,NULL,'no answer within 2 s',1.79818909927240753177e+09,NULL,NULL,NULL,NULL,0.25,NULL,0,0);
CREATE TABLE verdicts (
    trial_id INTEGER NOT NULL REFERENCES trials, position INTEGER NOT NULL,
    criterion TEXT NOT NULL, wording INTEGER NOT NULL REFERENCES wordings,
    met INTEGER, weight REAL NOT NULL, gate INTEGER NOT NULL, judge TEXT, reason TEXT,
    cost_usd REAL, input_tokens INTEGER, output_tokens INTEGER, given REAL NOT NULL,
    PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
INSERT INTO "verdicts" VALUES(1,0,'amount',1,1,3.0,0,NULL,NULL,NULL,NULL,NULL,1.79818909922086334228e+09);
INSERT INTO "verdicts" VALUES(1,1,'polite',2,1,1.0,0,'a','I looked.',0.12,100,10,1798189099.24346);
INSERT INTO "verdicts" VALUES(1,2,'polite',2,1,1.0,0,'human:script',NULL,NULL,NULL,NULL,1.79818910423511600497e+09);
INSERT INTO "verdicts" VALUES(2,0,'expect',3,1,1.0,0,NULL,NULL,NULL,NULL,NULL,1.79818909925318050381e+09);
INSERT INTO "verdicts" VALUES(3,0,'expect',3,1,1.0,0,NULL,NULL,NULL,NULL,NULL,1.79818909925495123858e+09);
INSERT INTO "verdicts" VALUES(4,0,'amount',1,1,3.0,0,NULL,NULL,NULL,NULL,NULL,1.79818909925939154621e+09);
INSERT INTO "verdicts" VALUES(4,1,'polite',2,0,1.0,0,'a','I looked.',0.12,100,10,1.79818909927215623851e+09);
INSERT INTO "verdicts" VALUES(4,2,'polite',2,1,1.0,0,'human:script',NULL,NULL,NULL,NULL,1.79818910423517441744e+09);
CREATE TABLE wordings (id INTEGER PRIMARY KEY, text TEXT NOT NULL UNIQUE);
INSERT INTO "wordings" VALUES(1,'{"contains": "19.90"}');
INSERT INTO "wordings" VALUES(2,'{"judge": "It says sorry"}');
INSERT INTO "wordings" VALUES(3,'{"equals": "done"}');
CREATE UNIQUE INDEX one_of_each_trial ON trials (system, task, trial) WHERE NOT replaced;
CREATE VIEW latest AS SELECT * FROM verdicts v WHERE NOT EXISTS (
    SELECT 1 FROM verdicts later WHERE later.trial_id = v.trial_id AND later.position > v.position
    AND (later.criterion, later.wording) = (v.criterion, v.wording) AND later.judge IS v.judge
);
COMMIT;
