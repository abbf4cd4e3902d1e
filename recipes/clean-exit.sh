# Run a command that must exit 0 and leave no process behind. Add --timeout to catch a hang at exit.
# Usage: clean-exit:CMD
# Implies: --fail-on-leak
if command -v bash >/dev/null; then exec bash -e -o pipefail -c "$1"; fi
exec sh -e -c "$1"
