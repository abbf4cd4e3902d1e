# Each night's run keeps its freeze. When one fails, it is bisected against the last green run's.
name: nightly
on:
  schedule:
    - cron: "0 3 * * *"
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.in && pip freeze > freeze.txt
      - uses: actions/upload-artifact@v4
        with:
          name: freeze
          path: freeze.txt
      - run: pytest

  bisect:
    needs: test
    if: failure()
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Fetch the two freezes
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          green=$(gh run list --workflow "$GITHUB_WORKFLOW" --branch "$GITHUB_REF_NAME" --status success \
            --limit 1 --json databaseId --jq '.[0].databaseId')
          gh run download "$green" --name freeze --dir "$RUNNER_TEMP/good"
          gh run download "$GITHUB_RUN_ID" --name freeze --dir "$RUNNER_TEMP/bad"
      - uses: ./.github/actions/bisect-deps # a copy or submodule of this repository; or OWNER/bisect-deps@REF
        with:
          good: ${{ runner.temp }}/good/freeze.txt
          bad: ${{ runner.temp }}/bad/freeze.txt
          canary: pytest -x
          files: requirements.in
