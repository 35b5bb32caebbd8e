"""The three things that an account may have to be granted, each in the words that every message uses."""

from collections.abc import Iterable

from monitor.model.message import message


def table_acl(*tables: str) -> str:
    return message(
        "Grant the account's role a read ACL on %(table)s, with no condition or script.",
        table=", ".join(tables),
    )


def field_acl(columns: Iterable[str]) -> str:
    """`columns` are written `table.field`."""
    return message(
        "Grant the account's role a read ACL on %(columns)s. A field's first ACL hides it from everyone "
        "else, so also list the roles that read it today.",
        columns=", ".join(columns),
    )


def range_acl(*tables: str) -> str:
    return message(
        "Grant the account's role conditional_table_query_range on %(table)s, and add the role to any "
        "query_range ACL that the compared fields have.",
        table=", ".join(tables),
    )
