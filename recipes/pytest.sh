# Run pytest, stopping at the first failure. If it collects no test, it cannot tell.
# Usage: pytest:ARGS
eval "python -m pytest -x -q -o cache_dir=\"\$BISECT_DEPS_TRIAL_DIR/pytest\" $1"
status=$?
[ "$status" -eq 5 ] && exit 125
exit "$status"
