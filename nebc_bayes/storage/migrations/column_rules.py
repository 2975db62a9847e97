"""The column rules of formats 1 and 2, which left some decisions to each new table."""

from typing import Any

# A sentence rule's vectors came from the network's first output, and from at most 256 tokens.
_CHANGES = {"sentence": {"whole_folder": False}}


def migrate_rules(entries: dict[str, Any]) -> dict[str, Any]:
    """Return the entries with today's rules, and today's `encoder` in place of `is_pipeline`."""
    rules = entries["column_rules"]
    rules = rules and [rule | _CHANGES.get(rule["kind"], {}) for rule in rules]
    return entries | {"column_rules": rules, "encoder": {} if entries.get("is_pipeline") else None}
