"""The flags. Only the standard library is imported, so that mistakes in them show at once."""

import argparse
import codecs
import math
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from nebc_bayes._version import __version__

_EXAMPLES = """examples:
  nebc-bayes fit wines.csv --label cultivar --dry-run
  nebc-bayes fit wines.csv --label cultivar --out result.csv --report report.html --save model.nc
  nebc-bayes fit notes.csv --label topic --next ask1.csv
  nebc-bayes fit notes.csv --label topic --answers ask1.csv --next ask2.csv --out result.csv
  nebc-bayes predict model.nc new.csv --out new-result.csv"""
_TABLE = "CSV, TSV, Excel, JSON, Stata, SPSS, Parquet, or a folder of pictures or Parquet files"
# The flags that set the estimator's parameter of the same name.
PARAMETERS = """sampler base alpha gamma anchors class_proportions n_neighbors num_samples
num_chains num_warmup label_design"""
INPUTS = "batches tags votes prior_proba groups strata label_probability exact map"
_OUT = "where to write the table with its answers: .csv, .tsv, .xlsx or .parquet"
_DRY_RUN = "say how the table is understood, and stop"


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, usage: str | None = None, **_: object) -> None:
        # An abbreviation would stop working as soon as another flag began the same way.
        style = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, usage, description, _EXAMPLES, [], style, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\nSee {self.prog} --help.\n")


def build_parser() -> argparse.ArgumentParser:
    about = "Fill in the missing labels of a table, and say how sure each one is."
    parser = _Parser(prog="nebc-bayes", description=about)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="{fit,predict}")

    usage = "%(prog)s TABLE --label COLUMN [--out FILE] [--next FILE] [--answers FILE...] [options]"
    fit = commands.add_parser(
        "fit", help="fill in a table's missing labels", description=about, usage=usage
    )
    add = fit.add_argument
    add("table", type=Path, metavar="TABLE", help=_TABLE)
    add("--label", required=True, metavar="COLUMN", help="the labels; leave unknown ones empty")
    add("--out", type=Path, metavar="FILE", help=_OUT)
    add("--report", type=Path, metavar="FILE", help="where to write a self-contained HTML report")
    add("--save", type=Path, metavar="FILE", help="where to store the model, for predict and ArviZ")
    add("--dry-run", action="store_true", help=_DRY_RUN)
    _add_loop(fit)
    _add_columns(fit)
    _add_analyses(fit)
    _add_sources(fit)
    _add_design(fit)
    _add_shared(fit)
    _add_model(fit)
    _add_sampler(fit)

    about = "Apply a stored model to the rows of a new table."
    usage = "%(prog)s MODEL TABLE --out FILE [options]"
    predict = commands.add_parser(
        "predict", help="apply a stored model to new rows", description=about, usage=usage
    )
    add = predict.add_argument
    add("model", type=Path, metavar="MODEL", help="a file made by fit --save")
    add("table", type=Path, metavar="TABLE", help=_TABLE)
    add("--out", type=Path, metavar="FILE", help=_OUT)
    add("--dry-run", action="store_true", help=_DRY_RUN)
    _add_sources(predict)
    add("--embed", metavar="MODEL", help="where the sentence model is, if moved")
    add("--image-model", metavar="MODEL", help="where the image model is, if moved")
    add(
        "--stream", action=argparse.BooleanOptionalAction, help="read in pieces (default: if large)"
    )
    _add_shared(predict)
    return parser


def _add_analyses(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("shares and further analyses").add_argument
    add("--by", nargs="+", metavar="COLUMN", help="give the shares within these columns' groups")
    add("--weights", metavar="COLUMN", help="a survey's weights, for the shares; it is no feature")
    add("--imputations", type=Path, metavar="FILE", help="completed tables, for mice and Stata")
    add("--given", nargs="+", metavar="COLUMN", help="further columns that their analysis uses")
    add("--map", nargs=2, metavar=("X", "Y"), help="columns that place rows on the report's map")


def _add_loop(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("labelling in rounds, with or without labels so far")
    ask = "where to write the rows to label: a table, or a page that ends in .html"
    group.add_argument("--next", type=Path, metavar="FILE", help=ask)
    group.add_argument(
        "--answers",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="FILE",
        help="every file of --next so far, with its labels filled in",
    )
    add = group.add_mutually_exclusive_group().add_argument
    add("--batch", type=_count(1), default=20, metavar="N", help="how many (default: 20)")
    add("--audit", type=_count(1), metavar="N", help="ask for N random rows, not chosen ones")
    among = "draw the audit from the rows with one of these values, such as month=May"
    group.add_argument("--among", nargs="+", default=[], metavar="COLUMN=VALUE", help=among)
    again = "ask again for the rows whose votes disagree, the least sure first"
    group.add_argument("--disputed", action="store_true", help=again)
    people = "take each file of --answers, or all given as one NAME=FILE, as one person's votes"
    group.add_argument("--labellers", action="store_true", help=people)
    who = "the column of --answers that says who gave each answer; they are then votes"
    group.add_argument("--labeller-column", metavar="COLUMN", help=who)
    identity = "each row's identifier, by which its answer is found though other cells change"
    group.add_argument("--id", metavar="COLUMN", help=identity)


def _add_design(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how the labelled rows were picked")
    group.add_argument(
        "--label-design",
        choices=["auto", "random", "per_class", "chosen"],
        default="auto",
        help="the way, if you know it (default: auto, from --answers or the labels)",
    )
    strata = "the labels were drawn at random within each of this column's values"
    group.add_argument("--strata", metavar="COLUMN", help=strata)
    chance = "each labelled row's chance of having been drawn, from 0 to 1"
    group.add_argument("--label-probability", metavar="COLUMN", help=chance)
    rows = "what rows of one subject share; such rows cannot vouch for each other"
    group.add_argument("--groups", metavar="COLUMN", help=rows)


def _add_columns(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("labels and columns")
    for flag, metavar, text in (
        ("--unlabeled", "MARKER", "labels that mean unknown, such as -1 or '?'"),
        ("--classes", "CLASS", "all classes, if some have no labelled row"),
        ("--features", "COLUMN", "use only these columns"),
        ("--ignore", "COLUMN", "leave these columns out"),
        ("--numeric", "COLUMN", "use these as numbers, even if they look like identifiers"),
        ("--categorical", "COLUMN", "use these as categories, even if they hold numbers"),
        ("--text", "COLUMN", "use these as text, even if they look like names or codes"),
        ("--images", "COLUMN", "these hold paths of pictures, which an image model embeds"),
    ):
        group.add_argument(flag, nargs="+", action="extend", default=[], metavar=metavar, help=text)
    book = "a table of all classes, with the column class, and perhaps description and parent"
    group.add_argument("--codebook", type=Path, metavar="FILE", help=book)
    add = group.add_mutually_exclusive_group().add_argument
    add("--order", nargs="+", default=[], metavar="CLASS", help="all classes, from the lowest")
    add("--tags", metavar="SEPARATOR", help="a label holds several tags, or the word none")
    model = "read text with a sentence model, by name or folder (default: a small English one)"
    group.add_argument("--embed", nargs="?", const=True, metavar="MODEL", help=model)
    model = "the image model, by name or folder (default: facebook/dinov2-small)"
    group.add_argument("--image-model", metavar="MODEL", help=model)
    scales = "keep the columns' own scales, as suits pixels and embeddings"
    group.add_argument("--no-standardize", dest="standardize", action="store_false", help=scales)


def _add_sources(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what else is known of the rows").add_argument
    for flag, text in (
        ("--votes", "labels that may be wrong: a column for each person, rule or language model"),
        ("--prior-proba", "another model's probabilities: a column for each class, named after it"),
    ):
        add(flag, nargs="+", action="extend", default=[], metavar="COLUMN", help=text)
    add("--batches", metavar="COLUMN", help="each row's site, protocol or month, which may differ")


def _add_model(parser: argparse.ArgumentParser) -> None:
    """These are the estimator's parameters. One that is not given keeps the estimator's default."""
    add = parser.add_argument_group("model", argument_default=argparse.SUPPRESS).add_argument
    add(
        "--base",
        choices=["auto", "graph_gp", "logistic", "uniform"],
        help="the base classifier (default: auto, a stack of experts that the labels weigh)",
    )
    add(
        "--alpha",
        type=_number(float, lambda value: value >= 0, "0, a positive number or inf"),
        help="trust in the base, from 0 to inf (default: chosen from the labels)",
    )
    add(
        "--gamma",
        type=_number(float, lambda value: 0 <= value < 1, "at least 0 and below 1"),
        help="how far labels spread, in [0, 1) (default: chosen from the labels)",
    )
    add(
        "--anchors",
        type=_anchors,
        metavar="N",
        help="end every walk at one of N rows, so that a few labels reach far, or none "
        "(default: auto, which tries them under --base logistic and uniform)",
    )
    add(
        "--class-proportions",
        nargs="+",
        action="extend",
        type=_share,
        metavar="CLASS=SHARE",
        help="each class's known share of all rows, such as ash=0.7 elm=0.3",
    )
    neighbors = "neighbours per row in the graph (default: 10)"
    add("--n-neighbors", type=_count(1), metavar="N", help=neighbors)
    sample = "fit the labelled rows and only N others"
    add("--sample", type=_count(1), default=None, metavar="N", help=sample)


def _add_sampler(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("sampler", argument_default=argparse.SUPPRESS).add_argument
    add(
        "--sampler",
        choices=["auto", "rho_lambda", "collapsed", "nuts", "joint"],
        help="rho_lambda is approximate, collapsed is exact, nuts and joint are slow "
        "(default: auto, the first where it is within 0.02 of the second)",
    )
    for flag, minimum, text in (
        ("--num-samples", 4, "draws per chain (default: 250, fewer above 10,000 rows)"),
        ("--num-chains", 1, "chains (default: 4)"),
        ("--num-warmup", 0, "sweeps discarded first (default: what suits the sampler)"),
    ):
        add(flag, type=_count(minimum), metavar="N", help=text)
    seed = "the same seed gives the same result (default: 0)"
    add("--seed", type=_count(0), default=0, metavar="N", help=seed)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the table (most files need none)").add_argument
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--no-header", dest="header", action="store_false", help="the columns are called 1, 2, ...")
    add("--delimiter", type=_delimiter, metavar="CHAR", help="what separates cells; tab for a tab")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, '.' or ','")
    add("--encoding", type=_codec, metavar="NAME", help="if not UTF-8, UTF-16 or Windows-1252")
    rows = "rows that are no data, by the numbers that a spreadsheet shows"
    add("--skip-rows", nargs="+", action="extend", default=[], type=int, metavar="N", help=rows)
    add = parser.add_argument_group("running").add_argument
    add(
        "--level",
        type=_number(float, lambda value: 0 < value < 1, "between 0 and 1, such as 0.9"),
        default=0.9,
        help="the probability of intervals and prediction sets (default: 0.9)",
    )
    share = _number(float, lambda value: 0 < value < 1, "between 0 and 1, such as 0.95")
    add("--accept", type=share, metavar="P", help="mark the surest rows, of which P are right")
    add("--exact", action="store_const", const=True, help="bounds and entropies by draws, slowly")
    add("--scheduler", metavar="ADDRESS", help="a Dask cluster on which to answer the rows")
    add("--force", action="store_true", help="overwrite files that may hold somebody's work")
    add("--verbose", action="store_true", help="also print the chains and the approximations")
    add("--quiet", action="store_true", help="print only warnings and errors")
    add("--traceback", action="store_true", help="show where an error arose, for a bug report")


def _number(kind: type, valid: Callable[[float], bool], wanted: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not valid(value):
            raise argparse.ArgumentTypeError(f"must be {wanted}; got {text!r}")
        return value

    return parse


def _count(minimum: int) -> Callable[[str], float]:
    wanted = f"a whole number from {minimum} to {2**31 - 1:,}"
    return _number(int, lambda value: minimum <= value < 2**31, wanted)


def _anchors(text: str) -> float | str | None:
    return text if text == "auto" else None if text == "none" else _count(1)(text)


def _share(text: str) -> tuple[str, float]:
    name, _, share = text.rpartition("=")
    valid = _number(float, lambda value: bool(name) and 0 < value < 1, "like ash=0.7")
    return name.strip(), valid(share)


def _codec(name: str) -> str:
    try:
        "".encode(name)  # Some codecs, such as base64, are not for text.
        return codecs.lookup(name).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is unknown; use a name like cp1250") from None


def _delimiter(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1:
        raise argparse.ArgumentTypeError(f"must be one character, or tab; got {text!r}")
    return character
