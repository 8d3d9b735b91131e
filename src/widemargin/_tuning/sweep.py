"""Fit and score every candidate on every fold. A *path* is one fold at one gamma, from the smallest C up."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.arrays import Floats, Indices, Samples
from .._core.certificate import Status
from .._core.monitor import Monitor
from .._core.progress import ProgressBar
from .._core.threads import ThreadGroup
from .._gram.stored import SharedStore, matrices_that_fit
from .._kernel_svm.fit import FitContext
from ..kernels._choice import FittedKernel
from .folds import Fold
from .scoring import FoldScorer


class Sweep:
    """Its arrays are indexed [C, gamma, fold]. A score is NaN where its fit failed or was not reached."""

    def __init__(
        self, Cs: Floats, gammas: Floats, folds: list[Fold], scorer: FoldScorer, bar: ProgressBar | None
    ) -> None:
        self._Cs, self._gammas, self._folds, self.scorer, self._bar = Cs, gammas, folds, scorer, bar
        shape = (len(Cs), max(1, len(gammas)), len(folds))
        self.scores, self.fit_times, self.score_times = np.full(shape, np.nan), np.zeros(shape), np.zeros(shape)
        self.is_done, self.is_unsolved = np.zeros(shape, bool), np.zeros(shape, bool)
        self.failures: dict[tuple[int, int, int], str] = {}

    @property
    def order(self) -> list[int]:
        """The gammas from the middle outward, so that a search that runs out of time has tried the likeliest."""
        ranked = np.argsort(self._gammas).tolist() or [0]
        return [ranked[k] for k in sorted(range(len(ranked)), key=lambda k: abs(k - len(ranked) // 2))]

    def part(self, column: int, splits: Indices) -> "Sweep":
        return Sweep(self._Cs, self._gammas[column : column + 1], [self._folds[k] for k in splits], self.scorer, None)

    def without_rows(self) -> "Sweep":
        self._folds, self.scorer = [], self.scorer.without_rows()
        return self

    def adopt(self, column: int, splits: Indices, part: "Sweep") -> None:
        for name in ("scores", "fit_times", "score_times", "is_done", "is_unsolved"):
            getattr(self, name)[:, column, splits] = getattr(part, name)[:, 0]
        self.failures |= {(line, column, int(splits[k])): cause for (line, _, k), cause in part.failures.items()}
        self.scorer.ignored_weights |= part.scorer.ignored_weights

    def run(self, blank: Any, kernel: FittedKernel, arranged: Samples, problem_rows: int, monitor: Monitor) -> None:
        """`problem_rows` is the size of the largest problem that a model solves."""
        with self.drawn():
            for jobs in self._rounds(blank, kernel, arranged, monitor):
                paths = [
                    (context, column, split) for column, context in jobs.items() for split in range(len(self._folds))
                ]
                paths[0][0].map(self._follow, paths, [problem_rows] * len(paths))

    @contextmanager
    def drawn(self) -> Iterator[None]:
        outcome = "interrupted"
        try:
            yield
            outcome = "done" if self.is_done.all() else Status.MAX_TIME
        finally:
            if self._bar is not None:
                self._bar.close(outcome, float(self.is_done.mean()))

    def _rounds(
        self, blank: Any, kernel: FittedKernel, arranged: Samples, monitor: Monitor
    ) -> Iterator[dict[int, FitContext]]:
        """Jobs that may run together, by their gamma's place. A stored matrix lasts only until the next round."""
        kernels = [replace(kernel, gamma=float(gamma)) for gamma in self._gammas] or [kernel]
        jobs = ((column, blank._context(kernels[column], arranged, monitor)) for column in self.order)
        column, context = next(jobs)
        room = matrices_that_fit(context.gram, context.settings.cache_bytes)
        if not room:
            yield {column: context, **dict(jobs)}
            return
        store = SharedStore(arranged, room > 1 and len(kernels) > 1, context.threads)
        while context is not None and not monitor.reason_to_stop():
            yield {column: replace(context, gram=store.load(context.kernel, context.gram))}
            column, context = next(jobs, (0, None))

    def _follow(self, path: tuple[FitContext, int, int], threads: ThreadGroup) -> None:
        shared, column, split = path
        context, fold, model = replace(shared, threads=threads, is_sequential=True), self._folds[split], None
        score, gamma = self.scorer.on(fold), {"gamma": float(self._gammas[column])} if len(self._gammas) else {}
        for line in np.argsort(self._Cs).tolist():
            if context.monitor.reason_to_stop():
                return
            cell, started = (line, column, split), time.perf_counter()
            try:
                model = fold.fit(context, {"C": float(self._Cs[line]), **gamma}, model)
                self.fit_times[cell] = time.perf_counter() - started
                if (
                    context.monitor.reason_to_stop()
                ):  # an unfinished model's score would be no measure of its parameters
                    return
                self.is_unsolved[cell] = model.fit_status_
                self.scores[cell] = score(model, context)
                self.score_times[cell] = time.perf_counter() - started - self.fit_times[cell]
            except ValueError as error:
                self.failures[cell] = str(error)
            self.is_done[cell] = True
            self._draw()

    def _draw(self) -> None:
        if self._bar is not None:
            done = int(self.is_done.sum())
            self._bar.update(done / self.is_done.size, f"{done} of {self.is_done.size} fits")
