name: bisect-deps
description: Find the dependency release that broke CI and open a pull request that pins it, or recheck old pins.
inputs:
  command:
    description: bisect or recheck
    default: bisect
  good:
    description: The side that passed, such as the last green run's freeze
  bad:
    description: The side that fails
  canary:
    description: The command that tells them apart. For recheck, it replaces the recorded one.
  files:
    description: One file a line. Where the pin goes, or the files to recheck.
  options:
    description: More words for the command line, one a line
  pull-request:
    description: Whether to open a pull request
    default: "true"
  token:
    description: A token that may push a branch and open a pull request
    default: ${{ github.token }}
outputs:
  exit-code:
    description: The exit code of bisect-deps
    value: ${{ steps.run.outputs.exit-code }}
  report:
    description: The path of the JSON report
    value: ${{ steps.run.outputs.report }}
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/bisect-deps"
        "$RUNNER_TEMP/bisect-deps/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - id: run
      shell: bash
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_GOOD: ${{ inputs.good }}
        INPUT_BAD: ${{ inputs.bad }}
        INPUT_CANARY: ${{ inputs.canary }}
        INPUT_FILES: ${{ inputs.files }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_PULL_REQUEST: ${{ inputs.pull-request }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: bash "$GITHUB_ACTION_PATH/action/run.sh" "$RUNNER_TEMP/bisect-deps/bin/python"
