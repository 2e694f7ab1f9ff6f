name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: setup.cfg
      - run: make test

  # Installing with pip alone, the main job, and the tests that need no POSIX signal and no extra.
  platforms:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, python: "3.14"}
          - {os: ubuntu-24.04-arm, python: "3.13"}
          - {os: macos-latest, python: "3.13"}
          - {os: windows-latest, python: "3.13"}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: setup.cfg
      - run: python -m pip install -e . hypothesis pytest pytest-timeout scipy
      - run: python -m hogwild --workers 8
      - run: python -m hogwild --env CartPole-v1 --workers 40
      - run: >-
          python -m pytest tests/test_networks.py tests/test_optimizers.py tests/test_sharing.py tests/test_roles.py
          tests/test_learning.py tests/test_resume_changes.py tests/test_misread_files.py tests/test_platforms.py
