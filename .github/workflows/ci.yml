name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test-and-reproduce:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0  # the metrics are compared with an earlier commit's
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
          cache-dependency-path: constraints.txt
      - run: bash .ci/run
        env:
          TORCH: cpu  # the CUDA build would take half of the runner's disk
          BASE: ${{ github.event.pull_request.base.sha || github.event.before }}

  slow-tests:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
          cache-dependency-path: constraints.txt
      - run: make test-slow TORCH=cpu
