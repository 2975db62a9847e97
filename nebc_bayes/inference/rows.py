"""The fitted rows of any classifier, and the columns of answers that all of them give."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from nebc_bayes.bases.confusions import Votes
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.graph.build import Attachment, Graph
from nebc_bayes.inference.costs import decide


class Rows(NamedTuple):
    graph: Graph
    y: Int[np.ndarray, " N"]
    classes: np.ndarray
    names: pd.Index | None  # a DataFrame's index
    unreached: Bool[np.ndarray, " N"]
    extras: tuple[str, ...] = ()  # which of "affinity", "prior_proba" and "votes" the fit was given
    label_names: pd.Index | None = None  # the index of y, if X had none
    votes: Votes | None = None
    costs: Float[np.ndarray, "K K"] | None = None  # of each true class being predicted as each

    @property
    def known_as(self) -> pd.Index | None:
        """The index that an argument with an entry for each fitted row is aligned to."""
        return self.label_names if self.names is None else self.names

    def pooled(self, probs: Float[np.ndarray, "N K"]) -> Float[np.ndarray, "N K"]:
        """Give equal unlabelled rows one answer. Their edges differ, to keep the graph sparse."""
        points, unlabelled = self.graph.point_of_row, self.y < 0
        if points.max() + 1 == len(points) or self.votes is not None:  # votes tell them apart
            return probs
        return np.where(unlabelled[:, None], self._per_point(probs, unlabelled)[points], probs)

    def answer_duplicates(
        self, probs: np.ndarray, attachment: Attachment, fitted: np.ndarray
    ) -> np.ndarray:
        """Give a new row that equals fitted rows their answer, an unlabelled one's if any is."""
        points, unlabelled, known = self.graph.point_of_row, self.y < 0, attachment.duplicate >= 0
        if known.any():
            answers = self._per_point(
                fitted, unlabelled | (np.bincount(points, unlabelled) == 0)[points]
            )
            probs[known] = answers[points[attachment.duplicate[known]]]
        return probs

    def reaches_no_label(self, attachment: Attachment) -> Bool[np.ndarray, " n"]:
        return attachment.transition @ (~self.unreached).astype(float) == 0

    def table(self, probs: np.ndarray, new_rows: NewRows | None = None) -> pd.DataFrame:
        """Return the answers for the fitted rows, or for new ones."""
        attachment, names, predicted = None, self.names, decide(probs, self.costs)
        if new_rows is not None:
            attachment, given = new_rows.attachment, new_rows.given
            names = given.index if isinstance(given, pd.DataFrame) else None
        columns = {
            "predicted": self.classes[predicted],
            "confidence": probs[np.arange(len(probs)), predicted],
            **{f"p_{name}": probs[:, k] for k, name in enumerate(self.classes.tolist())},
            "unreached": self.reaches_no_label(attachment) if attachment else self.unreached,
            "far": (attachment or self.graph).far,
        }
        return pd.DataFrame(columns, index=names)

    def _per_point(self, values: np.ndarray, counted: np.ndarray) -> np.ndarray:
        points = self.graph.point_of_row
        totals = np.zeros((points.max() + 1, values.shape[1]))
        np.add.at(totals, points[counted], values[counted])
        return totals / np.maximum(np.bincount(points, counted), 1)[:, None]
