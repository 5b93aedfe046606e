# Copy to .github/workflows/fambench.yml. It gates each pull request against its base branch.
name: fambench
on: pull_request
permissions:
  contents: read

env:
  BLOCK: my_block.py:MyBlock

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          path: new
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.base_ref }}
          path: base
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        env:
          # A repository variable: the git URL that you install fambench from, with @TAG.
          FAMBENCH_GIT_URL: ${{ vars.FAMBENCH_GIT_URL }}
        run: pip install "git+$FAMBENCH_GIT_URL"
      # Both runs share one machine, so that their times can be compared.
      - name: Measure the base branch
        working-directory: base
        run: fambench run --only count,time --attention "$BLOCK" --out ../reports/base
      - name: Measure and gate the pull request
        working-directory: new
        run: >
          fambench run --only count,time --attention "$BLOCK" --out ../reports/new
          --baseline ../reports/base --time-tolerance 25% --memory-tolerance 5%
      - name: Post the job summary
        if: ${{ !cancelled() && hashFiles('reports/new/compare.md') != '' }}
        run: cat reports/new/compare.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: fambench-report
          path: |
            reports/new
            !reports/new/store
            !reports/new/cases.html
