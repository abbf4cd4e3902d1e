# When a bot's update of the lock goes red, a pull request into the bot's branch holds back what broke it.
name: tests
on: pull_request
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v6
      - run: uv run --locked pytest

  # This job runs other people's new releases, so it can only read.
  bisect:
    needs: test
    if: >-
      failure() &&
      contains(fromJSON('["dependabot[bot]", "renovate[bot]"]'), github.event.pull_request.user.login)
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.head.sha }} # the patch is for the bot's branch
          fetch-depth: 0 # GOOD is the lock where that branch left the default one
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - id: bisect
        uses: ./.github/actions/bisect-deps # a copy or submodule of this repository; or OWNER/bisect-deps@REF
        with:
          canary: pytest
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
          ref: ${{ github.event.pull_request.base.sha }} # the Action's own code must not come from the bot's branch
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: bisect-deps
          path: ${{ runner.temp }}/bisect-deps-report
      - uses: ./.github/actions/bisect-deps
        with:
          command: open-pull-request
          folder: ${{ runner.temp }}/bisect-deps-report
