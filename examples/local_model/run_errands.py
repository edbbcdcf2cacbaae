"""Runs three `errands` tasks on a local model: python run_errands.py http://127.0.0.1:8080/v1"""

import sys

import trialbook
from trialbook.starters.errands.suite import errands_suite

agent = {"openai": sys.argv[1], "max_steps": 4, "max_tokens": 80, "params": {"temperature": 0}}
suite = errands_suite() | {"trials": 1, "concurrency": 1, "timeout": 600}
suite["systems"] = [{"name": "local", "model": "smollm2", "agent": agent}]
suite["tasks"] = suite["tasks"][:3]
print(trialbook.run(suite, book="local.db"))
