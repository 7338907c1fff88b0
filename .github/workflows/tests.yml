name: Tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  everything:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Allow the namespaces that the tests of faults and of the sandbox use
        run: |
          sudo apt-get update && sudo apt-get install --yes tmux bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  systems:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: python -m pip install --editable '.[dev]'
      - name: The tests that need no POSIX tool
        run: xargs python -m pytest -n auto < tests/portable.txt
        env:
          PYTHONUTF8: "1"
      - name: Install the pinned assistants as a user does
        if: ${{ !cancelled() }}
        run: |
          node -p "['tests/clients', 'tests/clients/pi']
            .flatMap(folder => Object.entries(require('./' + folder + '/package.json').dependencies))
            .filter(([name]) => !name.startsWith('@mariozechner/')).map(pin => pin.join('@')).join(' ')" |
            xargs npm install --global
      - run: compact-cli doctor --self-test
        if: ${{ !cancelled() }}

  newest-assistants:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: make test-newest
