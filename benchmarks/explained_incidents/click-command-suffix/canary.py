import click
from click.testing import CliRunner

admin = click.Group()


@admin.command()
def add_group():
    click.echo("added")


assert CliRunner().invoke(admin, ["add-group"]).exit_code == 0
