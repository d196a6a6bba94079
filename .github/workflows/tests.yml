name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  pytest:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install -e ".[test]"
      - run: teamster demo
      - run: pytest
      # Seatbelt. The other tests of the sandbox are of what only Linux has.
      - if: runner.os == 'macOS'
        run: pytest --sandbox tests/sandbox -k "script_gets or linked_worktree or reaches_what_is_listed"

  everything:
    name: Real agents, PostgreSQL, sshd, Chromium and Wine
    runs-on: ubuntu-latest
    container:
      image: python:3.12-bookworm # Mistral Vibe needs 3.12
      options: --privileged # for the sandbox's namespaces
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: mamba-org/setup-micromamba@v2 # for llama.cpp and the programs for Windows
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory "*"
      - run: bash .ci/run
