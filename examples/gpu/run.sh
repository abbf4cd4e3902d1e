#!/usr/bin/env bash
# Three checks on a real GPU, with no network: bash run.sh WHEELS, where `python3` has PyTorch and Triton.
# Fill the folder WHEELS beforehand:  for side in good bad; do pip download --no-deps -d WHEELS -r $side.lock; done
set -eu
wheels=$(cd "$1" && pwd)
cd "$(dirname "$0")"
bisect() { bisect-deps good.lock bad.lock --no-index --find-links "$wheels" --gpus all --fresh "$@"; }

echo "== Which release broke CUDA IPC?"
bisect --recipe cuda-ipc --python "$(command -v python3)"

for recipe in torch-cuda triton nccl; do
  echo "== $recipe, over the machine's own PyTorch: it passes on both sides, so exit 3"
  answer=$(bisect --recipe "$recipe" --base-env "$(command -v python3)" || true)
  echo "$answer"
  grep -q "the canary passes on BAD" <<<"$answer"
done

echo "== A canary that hangs while a detached child holds 8 GiB of GPU memory"
used() { nvidia-smi --query-gpu=memory.used --format=csv,noheader; }
echo "before: $(used)"
bisect --canary "python hang.py" --timeout 25 --base-env "$(command -v python3)"
echo "after: $(used)"
