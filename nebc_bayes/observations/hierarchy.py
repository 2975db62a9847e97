"""Classes that have parents, and labels that name only a parent."""

from collections.abc import Hashable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from nebc_bayes._messages import Message, Setting


class Hierarchy(NamedTuple):
    """A name's number is its class's, or K plus its place among the parents."""

    parents: np.ndarray
    members: Bool[np.ndarray, "P K"]  # the classes under each parent, at any depth
    of_row: Int[np.ndarray, " N"]  # the number of the parent that a row's label names, or -1


def read_parents(given: Any) -> dict[Hashable, Hashable]:
    """Return each name's parent. One that is missing or empty is none."""
    if not isinstance(given, Mapping | pd.Series | None):
        wanted = " must map each class to its parent, such as {'CD4 T cell': 'T cell'}."
        raise ValueError(Message(Setting("parents"), wanted))
    pairs = () if given is None else list(given.items())
    if odd := [p for _, p in pairs if pd.api.types.is_list_like(p)]:
        wanted = f" must give each class one parent, and not {odd[0]!r}. The children are the keys."
        raise ValueError(Message(Setting("parents"), wanted))
    parent_of = {name: parent for name, parent in pairs if pd.notna(parent) and parent != ""}
    try:
        TopologicalSorter({name: [parent] for name, parent in parent_of.items()}).prepare()
    except CycleError as error:
        cycle = " → ".join(map(repr, error.args[1]))
        raise ValueError(f"The parents form a cycle, {cycle}. Take one of them out.") from None
    return parent_of


def hierarchy_of(
    parent_of: dict[Hashable, Hashable], classes: np.ndarray, labels: np.ndarray
) -> Hierarchy:
    parents, names = pd.Index([*dict.fromkeys(parent_of.values())], object), classes.tolist()
    if unknown := [name for name in parent_of if name not in names and name not in parents]:
        finding = f" names {unknown[:8]}, which is neither a class nor a parent. Correct it, or "
        remedy = "if no row has that label yet, list all classes with "
        raise ValueError(Message(Setting("parents"), finding, remedy, Setting("classes"), "."))
    members = np.zeros((len(parents), len(names)), bool)
    for k, name in enumerate(names):
        while (name := parent_of.get(name)) is not None:
            members[parents.get_loc(name), k] = True
    found = parents.get_indexer(pd.Index(labels, object))
    return Hierarchy(parents.to_numpy(), members, np.where(found < 0, -1, len(names) + found))
