from crcrisk.cli.options import CURRENT_DIRECTORY, JsonOption, ProjectOption, SelectOption
from crcrisk.display import print_json


def run_command(
    project: ProjectOption = CURRENT_DIRECTORY,
    select: SelectOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the stale tables, each with its cause."""
    from crcrisk.api.status import status

    (print_json if as_json else print)(status(project, select or ()))
