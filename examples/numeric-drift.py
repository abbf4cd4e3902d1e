"""An embedding's self-similarity falls without any error. The pin stays needed until the workload changes."""

from pathlib import Path

from story import run, stage


def use(model):
    Path("similarity.py").write_text(f"import models\nprint('similarity:', models.SIMILARITY[{model!r}])\n")


with stage() as index:
    index.releases("models", "4.8 4.9", "SIMILARITY = {'legacy': 0.99, 'modern': 0.99}")
    index.releases("models", "5.0 5.1", "SIMILARITY = {'legacy': 0.33, 'modern': 0.33}")
    Path("good.lock").write_text("models==4.8\n")
    Path("bad.lock").write_text("models==5.1\n")
    Path("requirements.in").write_text("models\n")
    use("legacy")
    run("good.lock bad.lock --canary 'python similarity.py' --metric 'similarity: ([0-9.]+)' --apply")

    print("\nmodels 5.2 comes out. It mends the modern model, and not the one that the canary uses.")
    index.release("models", "5.2", "SIMILARITY = {'legacy': 0.33, 'modern': 0.99}")
    run("recheck requirements.in")

    print("\nThe project moves to the modern model.")
    use("modern")
    run("recheck requirements.in --apply", exits=1)
    print(f"\nrequirements.in: {Path('requirements.in').read_text()}")
