# A task that sets every field, so that its hash depends on the stored name of each one.
format: 1
id: by-hand
title: Make a file
repository: words
commit: "2222222222222222222222222222222222222222"
base: "1111111111111111111111111111111111111111"
date: 2025-06-02T09:00:00Z
category: feature
accepted: true
held_out: true
retired: 2025-07-01 too easy
flags: [{name: no_canary, evidence: a script has none}]
needs: {names: [done], wording: [déjà]}
passages: [{source: issue, reference: "7"}]
mined: {settings: a, tickets: b, prompt: c, grader: d, category: e, instance: f}
test_files: [tests/b.py, tests/a.py]
targets: [tests/b.py::test_b, tests/a.py::test_a]
quarantined: [tests/a.py::test_flaky]
seconds: 1.5
environment:
  toolchain: python
  runner: pytest
  path: services/words
  runtime: "3.12"
  declared_runtime: ">=3.11"
  packages: [pytest==8.3.5]
  origin: uv.lock
  as_of: "2025-06-03"
  version: "1.0"
  setup: [make assets]
  build: make
  command: make test
  reports: [out/*.xml]
  test_patterns: [checks/*]
  canary: false
  variables: {MODE: test}
  indexes: [https://packages.example.invalid/simple]
  mounts: [/opt/tools]
  services:
    redis: {command: redis-server, ready: redis-cli ping, env: {PORT: "6379"}, timeout: 90s}
  files: {requirements.txt: pytest}
