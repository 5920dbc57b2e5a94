from crcrisk.cli.options import CURRENT_DIRECTORY, ProjectOption


def run_command(project: ProjectOption = CURRENT_DIRECTORY) -> None:
    """Remove people who have withdrawn from older releases and from the store."""
    from crcrisk.api.purge import purge

    if purged := purge(project):
        print(f"Purged {', '.join(purged)}. They keep their results, but no views of bulk data.")
    else:
        print("No release contains anyone who has withdrawn.")
