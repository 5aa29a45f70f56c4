"""The estimator: scikit-learn's interface to the method."""

import dataclasses
import math
import os
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from orthobook.charts import Chart
from orthobook.descent import check_device
from orthobook.diagnostics import Report
from orthobook.flows import Flows
from orthobook.flows.metric import METRICS
from orthobook.neighbours import Indices
from orthobook.plumbing import warn
from orthobook.unmixer import idle, saving
from orthobook.unmixer.description import describe
from orthobook.unmixer.fitting import fit_model
from orthobook.unmixer.model import Model, Record
from orthobook.unmixer.reading import (
    Table,
    as_frame,
    check_labels,
    check_limit,
    check_trainable,
    other_labels,
    read_table,
)
from orthobook.unmixer.steps import settings
from orthobook.unmixer.steps.flow import BASES, Training
from orthobook.unmixer.steps.strays import Sieve

_SEEDS = 2**32
_STRAY = "holds a placeholder or lies far from the fitted rows. Have the units changed?"
_UNITS = {
    "euclidean": "The columns were taken to share one unit.",
    "diagonal": "Each column was taken to have a unit of its own.",
    "full": "Each column was taken to have a unit of its own, and the angles between them unknown.",
}
#: What ``_restore`` sets, and so what a pickle leaves to the versioned state.
_FITTED = (
    *("n_features_in_", "feature_names_in_", "n_components_", "kinds_"),
    *("flows_", "chart_", "candidates_", "counts_", "set_aside_", "_record"),
    *("metric_", "dropped_", "_sieve"),
)


class OrthogonalUnmixer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Recover factors that act on the data in orthogonal directions, dependent or not.

    It assumes continuous factors, and that every combination of their values can occur, so that
    they fill a box. A factor may be a loop, as an angle is. The codes then estimate the factors up
    to their order and a monotone warp of each. A fit that ends without an error is no proof that
    the assumptions hold: see :meth:`diagnose`.

    Give it the table as you logged it. It sets aside the columns that measure nothing and the rows
    with gaps, settles the units, counts the factors and finds the loops. Don't standardise or
    whiten the columns first: that changes the angles.

    Parameters
    ----------
    n_components
        The number of factors, at most 16. None or "auto" counts them. That warns if the count is
        unclear, and refuses a table that may have too many. With fewer factors than columns, a
        chart first finds coordinates on the surface that holds the data. A loop counts once.
    loops
        How many of the factors are loops. "auto" looks for them, and can miss a noisy one.
        With 0, any loop is cut open. A loop's code is an angle in radians, from −π to π.
    metric
        How angles are measured. "euclidean" takes the columns as they are. "diagonal" learns a
        unit for each column, and "full" a whole linear map; the more is learned, the less
        orthogonality can decide. With fewer factors than columns, both give every column the same
        spread, unless it is one of many that hold only noise, and then learn a whole linear map of
        the chart. "auto" is "euclidean" unless the columns' spreads differ over fivefold. Then it
        surveys the table both ways, and takes "diagonal" as chapter 17 explains.
    drop
        "auto" sets aside IDs, clocks, labels, text, dates, mostly empty columns and pure noise,
        with a warning. With None, every column is used, and must hold numbers.
    base
        The law of the codes. "box" allows any dependence, and needs sharp edges. "independent"
        allows any marginals. "auto" tries both.
    penalty
        The weight λ of the orthogonality penalty beside the likelihood.
    random_state
        The same integer gives the same fit on the same machine and number of threads. Global
        random states are neither used nor changed.
    steps
        Training steps of the residual flow, but at most one for every two rows. With 0, only the
        start is fitted. After a chart it takes half as many, and longer ones.
    device
        Where torch trains. The fitted model lives on the CPU.
    compiled
        Whether to train with a kernel that is compiled on first use. That is faster on a CPU with
        a C++ compiler, and is ignored elsewhere. It changes the rounding, and so the last digits
        or more of the fit.
    progress
        Whether to show a progress bar, which names the step.

    Attributes
    ----------
    n_components_
        The number of factors.
    metric_
        The metric that the fit used.
    dropped_
        A dictionary of the columns that were set aside: each one's label, and the reason.
    kinds_
        A list with "loop" or "interval" for each code. The loops come first.
    counts_
        A data frame with each ``count`` of factors that the survey tried, and its ``residual``: how
        far a typical row is from where that many rough codes put it, as a share of the data's
        spread. Chapter 14 gives the rule that makes a count of these. The survey runs whatever
        ``n_components`` is. The frame is empty if a loaded file holds no survey.
    flows_
        The fitted flow, as a stack of one run. Like the chart, it never sees a column that was
        set aside. It takes the intervals alone, and is None if there are none.
    chart_
        The fitted chart, or None if there are as many factors as columns and no loop.
    candidates_
        A data frame of the flows that were tried, best first. Each has its ``base``, ``start`` and
        ``steps``; its median ``log_likelihood`` and ``contrast`` on rows held out from training;
        how well its codes fill each ``face`` of their box, and their ``non_gaussianity``; the
        ``score`` that those earn it, of which the highest is ``chosen``; and its ``agreement`` with
        the chosen one, as an MCC. Chapter 14 gives the score's formula. The frame is empty
        with no flow, or if a loaded file holds no candidates.
    set_aside_
        How many "empty", "placeholder" and "isolated" rows were left out, of the 50,000 at most
        that a fit uses. The first two kinds cause a warning, and get NaN for their codes.

    Notes
    -----
    It passes scikit-learn's estimator checks.

    A pickle, or a file of joblib's, opens in every later release. Unlike :meth:`save`, it keeps
    ``set_output`` and any ``random_state``, and opening it can run code.

    Examples
    --------
    >>> import numpy as np
    >>> from orthobook import OrthogonalUnmixer
    >>> from orthobook.metrics import mcc
    >>> factors = np.random.default_rng(0).random((500, 2))
    >>> X = factors @ [[2.0, 2.0], [-1.0, 1.0]]
    >>> unmixer = OrthogonalUnmixer(steps=0, random_state=0, progress=False).fit(X)
    >>> mcc(unmixer.transform(X), factors) > 0.98
    True
    """

    def __init__(
        self,
        n_components: int | Literal["auto"] | None = None,
        *,
        loops: int | Literal["auto"] = "auto",
        metric: str = "auto",
        drop: Literal["auto"] | None = "auto",
        base: str = "auto",
        penalty: float = 1.0,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        steps: int = settings.RECIPE.steps,
        device: str | torch.device = "cpu",
        compiled: bool = True,
        progress: bool = True,
    ) -> None:
        self.n_components = n_components
        self.loops = loops
        self.metric = metric
        self.drop = drop
        self.base = base
        self.penalty = penalty
        self.random_state = random_state
        self.steps = steps
        self.device = device
        self.compiled = compiled
        self.progress = progress

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Fit to observations ``X``, an array or data frame with one row a sample.

        A bad table is refused before any training, by an error that names the column. A fit that
        is refused, fails or is interrupted leaves the earlier one whole. ``y`` is ignored.
        """
        self._check_parameters()
        frame = as_frame(X)
        factors = None if self.n_components in (None, "auto") else int(self.n_components)
        check_limit(frame.shape[1], factors or 1)
        dropped = idle.find(frame, factors or 1) if self.drop else []
        table = read_table(idle.without(frame, dropped))
        loops = None if self.loops == "auto" else int(self.loops)
        if loops and loops > (most := min(factors or settings.MOST_COUNTED, len(table.labels) - 1)):
            raise ValueError(
                f"loops={loops}, but at most {most} can be: each is one of the n_components, and "
                "the table needs more columns than loops."
            )
        check_trainable(table, factors)
        # scikit-learn has rules for the columns' names too: try them on a spare estimator.
        validate_data(OrthogonalUnmixer(), frame, skip_check_array=True)

        shared = ("metric", "penalty", "steps", "device", "compiled")
        bases = BASES if self.base == "auto" else [self.base]
        training = Training(bases=bases, **{name: getattr(self, name) for name in shared})
        seed = self._seed()
        if dropped:
            warn(f"{idle.sentence(dropped)} {idle.TO_KEEP}")
        model, record, count = fit_model(table, factors, loops, seed, training, self.progress)
        validate_data(self, frame, skip_check_array=True)
        record = dataclasses.replace(record, idle=dropped, labels=other_labels(frame))
        self._adopt(model, record, count)
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """The codes of each row. Their order, signs and scales mean nothing, nor does a
        loop's zero.

        ``X`` has the columns that :meth:`fit` had, those that were set aside too. A row with an
        empty cell or a placeholder keeps its place, and gets NaN for its codes.
        """
        table = self._table(X)
        usable, whole = self._model.usable(table), (~table.gappy).sum()
        if 2 * len(usable) < whole:
            warn(f"{whole - len(usable):,} of {whole:,} rows get NaN: each {_STRAY}")
        return table.results(self._model.transform, usable, self.n_components_)

    def inverse_transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """The observation that has each row of codes; with a chart, the one on its surface.

        A column that was set aside gets NaN, or its median if it was constant or noise.
        """
        check_is_fitted(self)
        codes = read_table(X)
        if (given := len(codes.labels)) != self.n_components_:
            raise ValueError(f"X has {given} columns, not {self.n_components_} codes")
        whole, columns = np.flatnonzero(~codes.gappy), self.n_features_in_ - len(self._record.idle)
        decoded = codes.results(self._model.inverse_transform, whole, columns)
        return idle.put_back(decoded, self._record.idle)

    def score_samples(self, X: ArrayLike) -> NDArray[np.float64]:
        """The model's log-density of each row, in nats; NaN for one with an empty cell.

        With a chart it is the density on the surface, at the point nearest to the row. It then
        ignores the distance to that point, and can't compare two values of ``n_components``.
        A loop's angle is taken for uniform, and for independent of the other codes. With a loop
        and as many factors as columns, a row beyond the chart's reach gets almost no density.
        """
        table = self._table(X)
        return table.results(self._model.log_prob, np.flatnonzero(~table.gappy), 1)[:, 0]

    def score(self, X: ArrayLike, y: None = None) -> float:
        """The mean of :meth:`score_samples`, over the rows with no empty cell or placeholder.

        It measures the fit, not the recovery of factors.
        """
        usable = self._usable(self._table(X))
        return float(self.score_samples(X)[usable].mean())

    def diagnose(self, X: ArrayLike) -> Report:
        """Look for signs of failure, without labels. No verdict promises recovery.

        Give it rows that :meth:`fit` hasn't seen. It uses up to 20,000 of them, and none with an
        empty cell or a placeholder.
        """
        table = self._table(X)
        usable = self._usable(table)
        report = self._model.diagnose(table.rows, usable, self._record)
        notes = [idle.sentence(self._record.idle)] if self._record.idle else []
        notes.append(_UNITS[self.metric_])
        if left_out := len(table.rows) - len(usable):
            notes.append(f"Left out {left_out:,} row(s) with an empty cell or a placeholder.")
        return dataclasses.replace(report, notes=tuple(notes))

    def describe(self, X: ArrayLike) -> pd.DataFrame:
        """What each code does to rows like ``X``: a data frame with a row for each code.

        It moves one code from its 5th to its 95th percentile, or once round its loop, and decodes.
        It uses up to 3,000 rows, and none with an empty cell or a placeholder.

        Returns
        -------
        pandas.DataFrame
            ``kind`` is as in ``kinds_``. ``effect`` is the length of that path, in the data's unit,
            or under a learned metric in the columns' standard deviations. ``columns`` lists up to
            five that it moves most, and ``changes`` how much higher each of them ends, in its own
            unit; for a loop, how far each swings from its lowest to its highest.
            ``reliability``, from 0 to 1, is high if neighbouring rows get like values of the code,
            and the other candidates found it too. It ranks the codes of one fit, and is no
            probability. With no other candidates on record, the neighbours alone decide.
        """
        table = self._table(X)
        labels = as_frame(X).columns.tolist()
        names = list(getattr(self, "feature_names_in_", labels))
        kept = [names[j] for j in idle.kept(len(names), self._record.idle)]
        return describe(self._model, self._record, table, kept)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to one file of plain arrays, for :meth:`load`.

        A ``random_state`` that isn't an integer is saved as None, and ``set_output`` isn't saved.
        An earlier file is replaced in one step, and keeps its permissions. A link is followed.
        """
        check_is_fitted(self)
        parameters = self.get_params() | {"device": str(self.device)}
        if not isinstance(self.random_state, Integral):
            parameters["random_state"] = None
        header, parts = self._state()
        saving.write(Path(path), header | {"parameters": parameters}, parts)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The estimator that :meth:`save` wrote. Nothing in the file is run or unpickled.

        Files of every earlier release load too. A damaged file, another program's, or one from a
        newer release raises a ValueError.
        """
        header, parts = saving.read(Path(path))
        with saving.reporting_damage(Path(path)):
            unmixer = cls(**header["parameters"])
            unmixer._restore(header, parts)
        return unmixer

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        if not hasattr(self, "flows_"):
            return dict(vars(self))
        others = {name: value for name, value in vars(self).items() if name not in _FITTED}
        return others | {"_fit": self._state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        fit = saving.take_unversioned_fit(state) if "flows_" in state else state.pop("_fit", None)
        OrthogonalUnmixer.__init__(self)  # for the parameters that are newer than the pickle
        self.__dict__.update(state)
        if fit:
            saving.check_version(fit[0]["version"], "the pickle")
            self._restore(*fit)

    def _state(self) -> tuple[dict[str, Any], saving.Parts]:
        header = {
            "version": saving.VERSION,
            "columns": self.n_features_in_,
            "names": list(getattr(self, "feature_names_in_", [])),
            "factors": self.n_components_,
            "loops": self._model.loops,
            "sieve": self._sieve is not None,
            "record": dataclasses.asdict(self._record),
        }
        models = {"flows": self.flows_, "chart": self.chart_, "sieve": self._sieve}
        return header, {name: model.state() for name, model in models.items() if model}

    def _restore(self, header: dict[str, Any], parts: saving.Parts) -> None:
        header = saving.migrated(header, self.metric)
        self.n_features_in_, factors = header["columns"], header["factors"]
        if header["names"]:
            self.feature_names_in_ = np.array(header["names"], dtype=object)
        loops, record = header["loops"], Record(**header["record"])
        charted = loops or factors < header["columns"] - len(record.idle)
        chart = Chart.from_state(parts["chart"]) if charted else None
        flows = Flows.from_state(parts["flows"]) if loops < factors else None
        sieve = Sieve.from_state(parts["sieve"]) if header.get("sieve") else None
        self._adopt(Model(flows, chart, sieve), record, factors)

    @property
    def _model(self) -> Model:
        return Model(self.flows_, self.chart_, self._sieve)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _adopt(self, model: Model, record: Record, factors: int) -> None:
        self.flows_, self.chart_, self.n_components_ = model.flows, model.chart, factors
        self.kinds_ = ["loop"] * model.loops + ["interval"] * (factors - model.loops)
        self.candidates_, self.set_aside_ = pd.DataFrame(record.candidates), record.set_aside
        self.counts_ = pd.DataFrame(enumerate(record.residuals, 1), columns=["count", "residual"])
        self.metric_, self._record, self._sieve = record.metric, record, model.sieve
        self.dropped_ = {column["label"]: column["reason"] for column in record.idle}

    def _table(self, X: ArrayLike) -> Table:
        check_is_fitted(self)
        frame = as_frame(X)
        named = frame if hasattr(X, "columns") else np.broadcast_to(0.0, frame.shape)
        validate_data(self, named, skip_check_array=True, reset=False)
        check_labels(frame, self._record.labels)
        return read_table(idle.without(frame, self._record.idle))

    def _usable(self, table: Table) -> Indices:
        if not len(usable := self._model.usable(table)):
            raise ValueError(f"Every row of X has an empty cell, or {_STRAY}")
        return usable

    def _check_parameters(self) -> None:
        factors, loops, penalty, steps = self.n_components, self.loops, self.penalty, self.steps
        named = isinstance(factors, str | None) and factors in (None, "auto")
        if not (named or isinstance(factors, Integral) and factors >= 1):
            raise ValueError(
                f'n_components must be a positive integer, "auto" or None, not {factors!r}'
            )
        automatic = isinstance(loops, str) and loops == "auto"
        # True would mean one loop, and not "look for them".
        if isinstance(loops, bool) or not (automatic or isinstance(loops, Integral) and loops >= 0):
            raise ValueError(f'loops must be an integer of 0 or more, or "auto", not {loops!r}')
        if not (isinstance(penalty, Real) and 0 <= penalty < math.inf):
            raise ValueError(f"penalty must be a finite number of 0 or more, not {penalty!r}")
        if not (isinstance(steps, Integral) and steps >= 0):
            raise ValueError(f"steps must be an integer of 0 or more, not {steps!r}")
        for name, choices in {"metric": ("auto", *METRICS), "base": ("auto", *BASES)}.items():
            if not isinstance(value := getattr(self, name), str) or value not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        if not (self.drop is None or isinstance(self.drop, str) and self.drop == "auto"):
            raise ValueError(f'drop must be "auto" or None, not {self.drop!r}')
        check_device(self.device)

    def _seed(self) -> int:
        state = self.random_state
        if isinstance(state, np.random.RandomState):
            return int(state.randint(_SEEDS, dtype=np.int64))
        if state is None or isinstance(state, np.random.Generator):
            return int(np.random.default_rng(state).integers(_SEEDS))
        if isinstance(state, Integral) and 0 <= state < _SEEDS:
            return int(state)
        raise ValueError(
            "random_state must be None, an integer from 0 to 2**32 - 1, or one of NumPy's "
            f"generators, not {state!r}"
        )
