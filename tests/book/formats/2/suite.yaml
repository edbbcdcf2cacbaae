{
 "name": "kept",
 "trials": 2,
 "concurrency": 1,
 "tools": [
  "desk:find_order"
 ],
 "judges": [
  {
   "model": "a",
   "openai": "http://127.0.0.1:34781",
   "backoff": 0
  }
 ],
 "prices": {
  "a": {
   "input": 1000,
   "output": 2000
  }
 },
 "systems": [
  {
   "name": "desk",
   "model": "m",
   "agent": {
    "python": "desk:solve"
   }
  }
 ],
 "tasks": [
  {
   "id": "refund",
   "domain": "billing",
   "prompt": "Refund order 1042.",
   "criteria": [
    {
     "id": "amount",
     "contains": "19.90",
     "weight": 3
    },
    {
     "id": "polite",
     "judge": "It says sorry"
    }
   ]
  },
  {
   "id": "note",
   "prompt": "Note the colour.",
   "hints": [
    "Blue."
   ],
   "expect": "done",
   "timeout": 2
  },
  {
   "id": "007",
   "prompt": "Say done.",
   "expect": "done"
  }
 ]
}
