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
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.in && pip freeze > freeze.txt
      - uses: actions/upload-artifact@v4
        with:
          name: freeze
          path: freeze.txt
      - run: pytest

  # This job runs other people's new releases, so it can only read.
  bisect:
    needs: test
    if: failure()
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read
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
      - id: bisect
        uses: ./.github/actions/bisect-deps # a copy or submodule of this repository; or OWNER/bisect-deps@REF
        with:
          good: ${{ runner.temp }}/good/freeze.txt
          bad: ${{ runner.temp }}/bad/freeze.txt
          canary: pytest -x
          files: requirements.in
          pull-request: false
      - uses: actions/upload-artifact@v4
        with:
          name: bisect-deps
          path: ${{ steps.bisect.outputs.folder }}

  # This job can write, so it installs nothing and runs none of the project's code.
  pull-request:
    needs: bisect
    if: ${{ !cancelled() && needs.bisect.result == 'success' }} # although `test` failed
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: bisect-deps
          path: ${{ runner.temp }}/bisect-deps-report
      - uses: ./.github/actions/bisect-deps
        with:
          command: open-pull-request
          folder: ${{ runner.temp }}/bisect-deps-report
