# Two invented announcements of the same figure. The keys beside `claims` hold for both.
benchmark: Desk Work
scheme: pass@1
claims:
  - name: Acme Agent
    score: 48.3%
    tasks: 85
    trials: 3
    model: acme-2
    harness: Acme
    effort: high
    cost_per_task: 1.20
    built_by: Acme Inc.
    judged_by: acme-2
    tasks_public: false
  - name: Birch
    score: 48.3%
    tasks: 56
