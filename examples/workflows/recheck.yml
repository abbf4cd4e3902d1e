# Each week, pins that are no longer needed get a pull request that takes them out.
name: recheck pins
on:
  schedule:
    - cron: "0 4 * * 1"
permissions:
  contents: write
  pull-requests: write
jobs:
  recheck:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: ./.github/actions/bisect-deps # a copy or submodule of this repository; or OWNER/bisect-deps@REF
        with:
          command: recheck
          files: requirements.in
