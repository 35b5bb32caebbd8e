"""The schema's history, under Alembic. A revision's id is the number that starts its file name."""

from pathlib import Path

from sqlalchemy import Connection

_FOLDER = Path(__file__).parent
REVISIONS = sorted(path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py"))


def upgrade(connection: Connection, revision: str) -> None:
    # Imported here, since most starts have nothing to migrate, and Alembic is slow to import.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(config, revision)
