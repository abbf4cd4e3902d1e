import sh

assert sh.echo("ready").exit_code == 0
