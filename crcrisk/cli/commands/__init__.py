"""One module per command, named after it, that defines `run_command` or a Typer group `app`.

`--help` imports every module, so each imports heavy libraries inside its function.
"""
