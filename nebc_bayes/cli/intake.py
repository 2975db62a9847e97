"""From a file and the flags to what an estimator takes, with an account of what was understood."""

from argparse import Namespace
from collections import defaultdict
from typing import NamedTuple

import pandas as pd

from nebc_bayes.cli.columns import Choices, Rule, choose_rules
from nebc_bayes.cli.encoding import encode
from nebc_bayes.cli.label_column import read_label_column
from nebc_bayes.cli.numerals import Numerals
from nebc_bayes.cli.table import Table, listed, read_table, tidy
from nebc_bayes.cli.writing import earlier_answers

_USED_AS = {"number": "numbers", "date": "dates, in days", "category": "categories"}


class Intake(NamedTuple):
    table: Table
    numerals: Numerals
    rules: list[Rule]
    left_out: dict[str, str]  # column: why
    features: pd.DataFrame  # of the rows that get an answer
    labels: pd.Series | None

    def numbers(self) -> pd.DataFrame:
        """Return the columns that were read as numbers, with their gaps unfilled."""
        names = [self.table.find(rule.column) for rule in self.rules if rule.kind == "number"]
        return pd.DataFrame({name: self.numerals.read(name) for name in names})

    def account(self, limit: int = 8) -> list[str]:
        """Say how the table was read, and which columns are used and how."""
        mark = ", decimal comma" if self.numerals.decimal == "," else ""
        lines = [f"Read {len(self.features):,} rows ({self.table.source}{mark})"]
        if self.labels is not None:
            counts = self.labels.value_counts().sort_index()
            shown = ", ".join(f"{name!r} ({count:,})" for name, count in counts[:limit].items())
            lines.append(
                f"Label {self.labels.name!r}: {counts.sum():,} rows labelled, in {len(counts):,} "
                f"classes: {shown}{', …' if len(counts) > limit else ''}"
            )
        groups = defaultdict(list)
        for rule in self.rules:
            groups[f"Used as {_USED_AS[rule.kind]}"].append(rule.column)
        for name, why in self.left_out.items():
            groups[f"Left out ({why})"].append(name)
        return lines + [f"{title}: {listed(names, limit)}" for title, names in groups.items()]


def for_fitting(args: Namespace) -> Intake:
    table = read_table(args.table, [args.label], args.sheet, args.delimiter, args.encoding)
    label, earlier = table.find(args.label), earlier_answers(table)
    choices = Choices(*({*map(table.find, getattr(args, flag))} for flag in Choices._fields))
    _refuse_contradictions(label, earlier, choices)
    declared = [tidy(name) for name in args.classes]
    labels = read_label_column(table.text[label], args.unlabeled, declared)
    columns = [name for name in table.text.columns if name != label and name not in earlier]
    numerals = Numerals(table, columns, args.decimal)
    rules, left_out = choose_rules(table, numerals, columns, choices)
    left_out |= dict.fromkeys(earlier, "earlier answers, which are replaced")
    features = encode(table, numerals, rules)
    return Intake(table, numerals, rules, left_out, features, labels.loc[features.index])


def for_predicting(args: Namespace, rules: list[Rule]) -> Intake:
    expected = [rule.column for rule in rules]
    table = read_table(args.table, expected, args.sheet, args.delimiter, args.encoding)
    try:
        columns = [table.find(name) for name in expected]
    except ValueError as error:
        raise ValueError(f"The table must have every column that the model uses. {error}") from None
    numerals = Numerals(table, columns, args.decimal)
    others = table.text.columns.difference(columns, sort=False)
    left_out = dict.fromkeys(others, "not in the model")
    return Intake(table, numerals, rules, left_out, encode(table, numerals, rules), None)


def _refuse_contradictions(label: str, earlier: list[str], choices: Choices) -> None:
    used = {*choices.features, *choices.numeric, *choices.categorical}
    if label in used:
        raise ValueError(f"The label {label!r} cannot also be a feature. Name it only as --label.")
    if reused := sorted((used | {label}).intersection(earlier)):
        raise ValueError(f"{listed(reused)} is an earlier run's answer. Rename it to use it.")
    twice = used.intersection(choices.ignore) | ({*choices.numeric} & {*choices.categorical})
    if twice:
        raise ValueError(f"{listed(sorted(twice))} is under flags that disagree. Keep one of them.")
