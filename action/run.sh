#!/usr/bin/env bash
# The Action's work. The argument is a Python that has bisect-deps; the inputs come in INPUT_* variables.
set -euo pipefail
python=$1
token=${INPUT_TOKEN:-}
unset INPUT_TOKEN # trials run other people's new releases, which have no business with it
out=$(mktemp -d "${RUNNER_TEMP:-/tmp}/report.XXXXXX")

words=()
add_lines() { # each line of the first argument is one word, led by the second
  while IFS= read -r line; do
    if [ -n "$line" ]; then words+=("${2:-}$line"); fi
  done <<<"$1"
}
case ${INPUT_COMMAND:-bisect} in
  bisect)
    words=(run "${INPUT_GOOD:?good is required}" "${INPUT_BAD:?bad is required}")
    add_lines "${INPUT_FILES:-}" --pin-in=
    ;;
  recheck)
    words=(recheck)
    add_lines "${INPUT_FILES:?files is required}"
    ;;
  *)
    echo "command must be bisect or recheck" >&2
    exit 2
    ;;
esac
if [ -n "${INPUT_CANARY:-}" ]; then words+=("--canary=$INPUT_CANARY"); fi
add_lines "${INPUT_OPTIONS:-}"

code=0
"$python" -m bisect_deps "${words[@]}" --json "$out/report.json" --markdown "$out/body.md" --patch "$out/pin.patch" || code=$?
printf 'exit-code=%s\nreport=%s\n' "$code" "$out/report.json" >>"$GITHUB_OUTPUT"
if [ ! -s "$out/body.md" ]; then exit "$code"; fi
cat "$out/body.md" >>"$GITHUB_STEP_SUMMARY"

# A pin that was not verified gets no title, and so no pull request.
title=$("$python" -c '
import json, sys
report = json.load(open(sys.argv[1]))
if report.get("fix_verified"):
    print("Pin", ", ".join(each["package"] for each in report["culprits"]))
elif "pins" in report:
    print("Unpin", ", ".join(each["package"] for each in report["pins"] if each["status"] == "removable"))
' "$out/report.json")
if [ "${INPUT_PULL_REQUEST:-true}" != true ] || [ -z "$title" ] || [ ! -s "$out/pin.patch" ]; then exit 0; fi

export GH_TOKEN=$token
branch=bisect-deps/$(git hash-object "$out/pin.patch" | cut -c1-12)
# shellcheck disable=SC2016
login=(-c credential.helper= -c 'credential.helper=!f() { echo username=x-access-token; echo "password=$GH_TOKEN"; }; f')
if git "${login[@]}" ls-remote --exit-code origin "refs/heads/$branch" >/dev/null; then
  echo "$branch was pushed before"
  exit 0
fi
# The commit is made beside the checkout, so nothing that the canary wrote gets into it.
export GIT_INDEX_FILE=$out/index
git read-tree HEAD
git -C "$(git rev-parse --show-toplevel)" apply --cached "$out/pin.patch"
commit=$(git -c user.name=bisect-deps -c user.email=bisect-deps@users.noreply.github.com commit-tree "$(git write-tree)" -p HEAD -m "$title")
unset GIT_INDEX_FILE
git "${login[@]}" push --quiet origin "$commit:refs/heads/$branch"
gh pr create --head "$branch" --title "$title" --body-file "$out/body.md"
