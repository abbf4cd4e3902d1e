import httpx, jinja2, platformdirs, pydantic, structlog, yaml

import typer

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def deploy(target: str, retries: int = 3):
    """Deploy to a target."""


app(["--help"])
