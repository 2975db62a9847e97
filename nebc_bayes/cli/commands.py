"""`fit` and `predict`. Each takes the flags and the list in which the run's warnings gather."""

import sys
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from nebc_bayes._files import check_writable, replacing
from nebc_bayes._messages import warn
from nebc_bayes.cli import asking, intake, output
from nebc_bayes.cli.arguments import INPUTS, PARAMETERS
from nebc_bayes.cli.wording import say
from nebc_bayes.inference.combinations import options_of, refuse_conflicts
from nebc_bayes.io import overwriting, reader, xlsx
from nebc_bayes.io.dask_frames import answering
from nebc_bayes.io.folders import pictures_in
from nebc_bayes.io.replies import whose
from nebc_bayes.io.row_keys import TableRows
from nebc_bayes.io.table import MAX_COLUMNS
from nebc_bayes.io.writer import SUFFIXES
from nebc_bayes.tables.cells import listed, tidy
from nebc_bayes.tables.choosing import account
from nebc_bayes.tables.earlier_answers import ANSWERS, EARLIER_ANSWER
from nebc_bayes.tables.encoding import encode

_LARGE_TEXT = 50_000_000  # bytes, above which `predict` takes a file in pieces


def fit(args: Namespace, warned: list[str]) -> None:
    for flag in "audit", "disputed":
        if getattr(args, flag) and not args.next:
            raise ValueError(f"--{flag} needs a file for its rows. Name one with --next.")
    if args.given and not args.imputations:
        raise ValueError("--given names the columns of --imputations. Give that a file too.")
    given = {name: vars(args).get(name, "auto") for name in PARAMETERS.split()}
    settings = {name: value for name, value in given.items() if value != "auto"}
    others = {flag: vars(args)[flag] or None for flag in INPUTS.split()}
    refuse_conflicts(options_of(settings | others))
    inputs = [
        args.table,
        *(whose(path)[1] for path in args.answers),
        *filter(None, [args.codebook]),
    ]
    files = _outputs(args, inputs, ["out", "report", "save", "next", "imputations"])
    data = intake.for_fitting(args)
    asking.check_among(args, data)
    if args.map and (not args.report or data.numbers("map").dropna().iloc[:, 1:].empty):
        raise ValueError(
            f"--map needs --report and two columns of numbers; got {listed(args.map)}."
        )
    classes = {*data.labelling.declared, *data.labels.dropna(), *data.votes["label"]}
    protect = partial(_protect, args, files, data.with_answers(), classes)
    protect()
    _say(args, *data.account(MAX_COLUMNS if args.dry_run else 20), *_remarks(args, data))
    if args.dry_run:
        return

    model = None
    has_labels = len(classes) > 1 and (data.labels.notna().any() or len(data.votes))
    if has_labels or args.prior_proba or data.zero_shot:
        from nebc_bayes.cli.findings import findings

        _show_stage(args, "Fitting…")
        model = _fit(args, data, settings)
        if not args.quiet:
            _say(args, *findings(args, data, model))
    else:
        _say(args, "", "A model needs labels of two classes. Until then, --next explores.")
        if unwritten := [str(files.pop(flag)) for flag in list(files) if flag != "next"]:
            warn(f"There is no model yet, so {listed(unwritten)} is not written.")
    rows = asking.rows_to_ask(args, data, model) if args.next else pd.Index([])
    if args.next and not len(rows):
        warn(f"No row is left to ask about, so {files.pop('next')} is not written.")

    protect()  # Somebody may have saved a file during the fit.
    with ExitStack() as stack:  # No file takes its place until all are written.

        def draft(flag: str) -> Path:
            return stack.enter_context(replacing(files[flag]))

        if model is not None:
            _write_fit(args, data, model, warned, draft)
        if len(rows):
            advice = asking.write_questions(draft("next"), args, data, rows, model)
    # A table that is itself an output may have had its labels from answers that are now gone.
    has_replies = bool(len(data.replies.labels)) or EARLIER_ANSWER in data.left_out.values()
    for flag, path in files.items():
        overwriting.remember(path, flag == "out", has_replies)
    _say(args, "", *(f"Wrote {path}" for flag, path in files.items() if flag != "next"))
    if len(rows):
        kind = "random rows" if args.audit else "rows"
        _say(args, f"Wrote {args.next}, with {len(rows):,} {kind} to label. {advice}")


def predict(args: Namespace, warned: list[str]) -> None:
    files = _outputs(args, [args.table, args.model], ["out"])

    from nebc_bayes.cli.findings import later_shares
    from nebc_bayes.estimators.ddd_estimator import DDDEstimator
    from nebc_bayes.storage.file import read_model

    model, stored, _ = read_model(args.model)
    rules = intake.stored_rules(model, stored, args)
    classes = list(map(str, getattr(model, "tags_", model.classes_)))
    source = intake.open_source(args, names := [rule.column for rule in rules])
    voters = [] if model.rows_.observed.votes is None else model.rows_.observed.votes.sources
    args.sources = {name: voter for voter in voters for name in source.layout.matches(str(voter))}
    args.votes = list(map(source.layout.find, args.votes)) or list(args.sources)
    if args.batches is None and (batches := model.rows_.observed.batches) is not None:
        args.batches = next(iter(source.layout.matches(str(batches.names.name))), None)
    brought = [flag for flag in ("prior_proba", "votes", "batches") if vars(args)[flag]]
    model.rows_.refuse_further(brought)
    model.rows_.require(brought)
    left_out = intake.unused_columns(source.layout, rules, classes) | intake.source_columns(
        vars(args)
    )
    large = source.grid.num_rows > 2 * reader.ROWS or args.table.stat().st_size > _LARGE_TEXT
    if args.table.is_dir() or args.scheduler or (large if args.stream is None else args.stream):
        read = f"Reading {args.table} ({source.layout.description}, streamed)"
    else:
        source = source.in_memory()
        read = f"Read {len(source.whole().rows):,} rows ({source.layout.description})"
    _protect(args, files, TableRows(source.pieces, list(map(source.layout.find, names))), classes)
    _say(args, read, *account(rules, left_out, MAX_COLUMNS if args.dry_run else 20))
    if args.dry_run:  # The first piece shows most of what can go wrong.
        encode(next(source.pieces()).columns(names), rules)
        return
    _show_stage(args, "Predicting…")
    job = output.Job(rules, left_out, _answering(args, model), args, accept=_accepting(args, model))
    with replacing(args.out) as draft:
        totals = output.write_answers(draft, job, source, args.scheduler)
    overwriting.remember(args.out, has_answers=True, has_replies=False)
    for flag, meaning in (("far", "lie far from the fitted data"), ("unreached", "reach no label")):
        if count := totals[flag]:
            warn(f"{count:,} of {totals['rows']:,} rows {meaning}; see the column {flag}.")
    if args.accept:
        _say(
            args, "", f"{totals['auto_accepted']:,} of the {totals['rows']:,} rows can be accepted."
        )
    if isinstance(model, DDDEstimator):
        with suppress(ValueError):  # A fit may have no rows that a batch can be compared to.
            _say(args, "", *later_shares(args, model, source, rules), "")
    _say(args, f"Wrote {args.out}")


def _remarks(args: Namespace, data: intake.Intake) -> Iterator[str]:
    kinds = {rule.kind for rule in data.rules}
    if kinds & {"number", "date"}:
        yield "Numbers are standardised" if args.standardize else "Numbers keep their own scales"
    if "words" in kinds and args.embed:
        yield "Without --dry-run, the sentence model embeds the text in place of TF-IDF"


def _fit(args: Namespace, data: intake.Intake, settings: dict[str, Any]) -> Any:
    from nebc_bayes.estimators.ddd_classifier import DDDClassifier
    from nebc_bayes.estimators.multi_label import MultiLabelDDD

    if shares := settings.get("class_proportions"):
        settings["class_proportions"] = {tidy(name): share for name, share in shares}
    if data.codebook.parents:
        settings["parents"] = data.codebook.parents
    # The files of answers say how their rows were picked, which only the label model asks.
    told, audit = data.labels.count() and settings.get("sampler") != "joint", None
    if (args.strata or args.label_probability) and len(data.replies.labels):
        raise ValueError(
            "The rows of --answers were not drawn by --strata or --label-probability, and their "
            "files say how they were. Drop that flag."
        )
    if told and len(data.replies.chosen):
        settings.setdefault("label_design", "chosen")
    if told and len(data.replies.audited):
        audit = data.labels.index.isin(data.replies.audited)
    model = MultiLabelDDD(separator=args.tags) if args.tags else DDDClassifier(unlabeled=None)
    model.set_params(
        # The model holds them, so that after `load` it takes the table's numbers as they are.
        length_scales=data.length_scales(),
        classes=None if args.order else data.labelling.declared or None,
        progress=not args.quiet and sys.stderr.isatty(),
        random_state=args.seed,
        **settings,
    )
    beside: dict[str, Any] = {
        flag: data.texts(flag).iloc[:, 0]
        for flag in {"batches", "groups", "strata"} & {*data.named}
    }
    if args.label_probability:
        beside["label_probability"] = data.numbers("label_probability").iloc[:, 0]
    if args.prior_proba or data.zero_shot:
        beside["prior_proba"] = data.zero_shot or data.numbers("prior_proba")
    grades = pd.CategoricalDtype(data.labelling.declared, ordered=True)
    y = data.labels.astype(grades) if args.order else data.labels
    votes = data.votes if len(data.votes) else None
    return model.fit(data.features, y, votes=votes, audit=audit, rows_left_out=data.rest, **beside)


def _answering(args: Namespace, model: Any) -> Callable[..., pd.DataFrame]:
    options = {"level": args.level, "exact": args.exact} if hasattr(model, "posterior_") else {}
    return answering(model, **options)


def _accepting(args: Namespace, model: Any) -> Callable | None:
    from nebc_bayes.answers.acceptance import accepted_later
    from nebc_bayes.estimators.ddd_estimator import fits_of

    if args.accept and not hasattr(model, "accept"):
        raise ValueError(f"--accept needs a model with a posterior, unlike {type(model).__name__}.")
    return args.accept and partial(
        accepted_later, fits_of(model), precision=args.accept, level=args.level
    )


def _write_fit(
    args: Namespace,
    data: intake.Intake,
    model: Any,
    warned: list[str],
    draft: Callable[[str], Path],
) -> None:
    answer = _answering(args, model)
    if args.out or args.report:
        _show_stage(args, "Working out each row's answers…")
        answers = answer()
    if args.out:
        job = output.Job(data.rules, data.left_out, answer, args, answers, data.replies.labels)
        if args.accept:
            known = answers.assign(auto_accepted=model.accept(args.accept, args.level))
            job = replace(job, known=known, accept=_accepting(args, model))
        output.write_answers(draft("out"), job, data.source, args.scheduler)
    if args.imputations:
        from nebc_bayes.cli.analyses import write_imputations

        write_imputations(draft("imputations"), model, data)
    if args.save:
        from nebc_bayes.storage.file import write_model

        write_model(model, draft("save"), [rule.stored() for rule in data.rules])
    if args.report:
        from nebc_bayes.cli.report import write_report

        write_report(draft("report"), args.table.name, data, model, answers, args.level, warned)


def _outputs(args: Namespace, inputs: list[Path], flags: list[str]) -> dict[str, Path]:
    """Return the files to write. Refuse before any slow work those that would fail after it."""
    files = {flag: path for flag in flags if (path := getattr(args, flag))}
    if not files and not args.dry_run and not getattr(args, "answers", None):
        wanted = ", ".join(f"--{flag}" for flag in flags)
        raise ValueError(f"Nothing would be written. Give {wanted} or --dry-run.")
    taken = dict.fromkeys(inputs, "an input")
    for flag, path in files.items():
        endings = (*SUFFIXES, asking.PAGE) if flag == "next" else SUFFIXES
        if flag in ("out", "next", "imputations") and path.suffix.lower() not in endings:
            raise ValueError(f"The name of --{flag} must end in {', '.join(endings)}; got {path}.")
        if args.table.resolve() in path.resolve().parents and not pictures_in(args.table):
            raise ValueError(f"--{flag} would become part of the table {args.table}. Move it.")
        check_writable(path)
        for other, owner in taken.items():
            both_exist = path.exists() and other.exists()
            if path.samefile(other) if both_exist else path.resolve() == other.resolve():
                raise ValueError(f"--{flag} would overwrite {other}, which is {owner}. Rename it.")
        taken[path] = f"--{flag}"
    return files


def _protect(
    args: Namespace, files: dict[str, Path], table: TableRows, classes: Collection[str]
) -> None:
    """Refuse to overwrite somebody's work, and to write a sheet that cannot hold the table."""
    for flag, path in files.items():
        if not args.force and (work := overwriting.work_in(path, table, classes)):
            raise ValueError(
                f"--{flag} would overwrite {path}, which {work}. Choose a new name, and put "
                f"any file of answers under --answers. To overwrite it, add --force."
            )
    if "out" in files and args.out.suffix.lower() == ".xlsx":
        xlsx.check_fits((piece.cells for piece in table.pieces()), len(classes) + len(ANSWERS))


def _say(args: Namespace, *lines: str) -> None:
    if not args.quiet:
        say("\n".join(lines))


def _show_stage(args: Namespace, stage: str) -> None:
    if not args.quiet and sys.stderr.isatty():
        print(stage, file=sys.stderr, flush=True)
