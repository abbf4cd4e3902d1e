"""Two CUDA builds of one library ship the same file, and one copy needs a runtime that is not there."""

from pathlib import Path

from story import run, stage

with stage() as index:
    index.release("transfer-cu12", "1.0")
    index.release("transfer-cu12", "1.1", files={"ep/native.py": "raise ImportError('libcudart.so.12 is missing')"})
    index.releases("transfer-cu13", "1.0 1.1", files={"ep/native.py": ""})
    Path("good.lock").write_text("transfer-cu12==1.0\ntransfer-cu13==1.0\n")
    Path("bad.lock").write_text("transfer-cu12==1.1\ntransfer-cu13==1.1\n")
    run("good.lock bad.lock --recipe import:ep.native")
