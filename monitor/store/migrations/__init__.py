"""The schema's history, under Alembic. A revision's id is the number that starts its file name."""

from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, insert

from monitor.store import tables

_FOLDER = Path(__file__).parent
REVISIONS = sorted(path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py"))


def create(connection: Connection) -> None:
    """Gives an empty database the tables that all the migrations would, without loading Alembic."""
    version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))
    tables.metadata.create_all(connection, checkfirst=False)
    version.create(connection, checkfirst=True)
    connection.execute(insert(version).values(version_num=REVISIONS[-1]))


def upgrade(connection: Connection, revision: str) -> None:
    # Imported here, since most starts have nothing to migrate and Alembic takes 8 MiB.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(config, revision)
