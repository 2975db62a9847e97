"""The column rules of formats 1 and 2, which left some decisions to each new table."""

from typing import Any

_CHANGES: dict[str, dict[str, object]] = {
    # Neither the decimal mark nor the settings were stored, and a table's own dates showed their
    # order. Such a model must go on reading its tables in that way.
    "number": {"settled": False},
    "date": {"settled": False},
    # Its vectors came from the first output of the network, and from at most 256 tokens.
    "sentence": {"whole_folder": False},
}


def migrate_rules(entries: dict[str, Any]) -> dict[str, Any]:
    """Return the entries with today's rules, and today's `encoder` in place of `is_pipeline`."""
    rules = entries["column_rules"]
    rules = rules and [rule | _CHANGES.get(rule["kind"], {}) for rule in rules]
    return entries | {"column_rules": rules, "encoder": {} if entries.get("is_pipeline") else None}
