# Compares the committed metrics with those of the push's parent or the pull request's base. It trains nothing.
name: Metrics

on:
  pull_request:
  push:

permissions:
  contents: read

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    env:
      BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
      # The runner must be able to reach this. If veinid.toml names a local path, set this repository variable.
      VEINID_SOURCE: ${{ vars.VEINID_SOURCE }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - name: Diff the metrics
        run: |
          # A new branch has no previous commit, and a forced push may have dropped it.
          git cat-file -e "$BASE^{commit}" || BASE=$(git rev-list --max-count=2 HEAD | tail -n 1)
          echo "BASE=$BASE" >> "$GITHUB_ENV"
          pip install --quiet dvc
          dvc metrics diff "$BASE" --md --precision 3 --targets metrics/summary.json >> "$GITHUB_STEP_SUMMARY"
      - name: Fail on a regression
        shell: bash
        run: |
          source=${VEINID_SOURCE:-$(python -c "import tomllib; print(tomllib.load(open('veinid.toml', 'rb'))['source'])")}
          if [[ $source != git+* && $source != http* ]]; then
            echo "::warning::veinid gate did not run: set the variable VEINID_SOURCE to a git or wheel URL of veinid"
            exit
          fi
          pip install --quiet --index-url https://download.pytorch.org/whl/cpu --no-deps torch torchvision
          pip install --quiet "$source"
          veinid gate "$BASE" | tee -a "$GITHUB_STEP_SUMMARY"
