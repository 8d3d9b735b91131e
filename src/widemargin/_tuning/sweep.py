"""Fit and score every candidate on every fold.

At one gamma, a group of folds is one batch, which is solved along a path from the smallest C up.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._core.arrays import Array, Floats, Indices, Samples, bounds_of, spans
from .._core.certificate import Status
from .._core.monitor import Monitor
from .._core.progress import ProgressBar
from .._core.threads import ThreadGroup, one_blas_thread
from .._gram.active import is_costly
from .._gram.stored import SharedStore, StoredGram, matrices_that_fit
from .._kernel_svm.fit import FitContext
from .._kernel_svm.held_out import MOST_VALUES_AT_ONCE, HeldOutScorer
from .._kernel_svm.solution import BatchSolution
from .._models.intervals import Residuals
from ..kernels._choice import FittedKernel, with_gamma
from .folds import FoldBatch, Folds, Split
from .scoring import FoldScorer

# In kernel values over all the problems of a path: the work that makes a batch, and the least that pays for threads.
_WORK_PER_BATCH, _LEAST_WORK_FOR_THREADS = 2e7, 5e5
# Each gamma reuses the batches if they have no more than this many rows together.
_MOST_ROWS_KEPT = 2**21
# So many batches for each thread are solved between two changes of the stored matrices, so that few threads wait.
_BATCHES_PER_THREAD = 8


@dataclass(frozen=True)
class _Group:
    """The folds of one batch. It has no batch if none of them can be fitted."""

    splits: list[int]
    batch: FoldBatch | None
    failures: dict[int, str]


@dataclass(frozen=True)
class _HeldOut:
    """What one fold's models give its held-out rows."""

    values: Floats  # [level, row], and then as `decision_function` shapes them
    predictions: Array  # [level, row]
    scores: Floats | None  # [problem, level, row], unless they are too many to keep

    @classmethod
    def joined(cls, pieces: list["_HeldOut"]) -> "_HeldOut":
        if len(pieces) == 1:
            return pieces[0]
        return cls(np.hstack([own.values for own in pieces]), np.hstack([own.predictions for own in pieces]), None)


class Sweep:
    """Its arrays are indexed [C, gamma, fold]. A score is NaN where its fit failed or was not reached."""

    def __init__(
        self, Cs: Floats, gammas: Floats, folds: Folds, splits: list[Split], scorer: FoldScorer, bar: ProgressBar | None
    ) -> None:
        self._Cs, self._gammas, self._folds, self._splits = Cs, gammas, folds, splits
        self.scorer, self._bar = scorer, bar
        self._has_many_gammas = len(gammas) > 1
        self._allocate(len(splits))

    def _allocate(self, fold_count: int) -> None:
        shape = (len(self._Cs), max(1, len(self._gammas)), fold_count)
        self.scores, self.fit_times, self.score_times = np.full(shape, np.nan), np.zeros(shape), np.zeros(shape)
        self.is_done, self.is_unsolved = np.zeros(shape, bool), np.zeros(shape, bool)
        self.failures: dict[tuple[int, int, int], str] = {}
        # The decision values and predictions on the held-out rows, of each fit that may yet belong to the best.
        self._answers: dict[tuple[int, int, int], tuple[Floats, Array]] = {}

    @property
    def order(self) -> list[int]:
        """The gammas from the middle outward, so that a search that runs out of time has tried the likeliest."""
        ranked = np.argsort(self._gammas).tolist() or [0]
        return [ranked[k] for k in sorted(range(len(ranked)), key=lambda k: abs(k - len(ranked) // 2))]

    def residuals(self, predictions: Floats) -> Residuals:
        """Those of a regression's `held_out_answers`."""
        return Residuals.of(self._folds.y - predictions, self._folds.weights)

    def part(self, gamma_index: int, splits: Indices) -> "Sweep":
        own = [self._splits[k] for k in splits]
        part = Sweep(self._Cs, self._gammas[gamma_index : gamma_index + 1], self._folds, own, self.scorer, None)
        part._has_many_gammas = self._has_many_gammas  # so that its kernel values are the whole sweep's, bit for bit
        return part

    def without_rows(self) -> "Sweep":
        del self._folds, self._splits
        self.scorer = self.scorer.without_rows()
        return self

    def adopt(self, gamma_index: int, splits: Indices, part: "Sweep") -> None:
        for name in ("scores", "fit_times", "score_times", "is_done", "is_unsolved"):
            getattr(self, name)[:, gamma_index, splits] = getattr(part, name)[:, 0]
        for name in ("failures", "_answers"):
            getattr(self, name).update(
                {
                    (c_index, gamma_index, int(splits[k])): value
                    for (c_index, _, k), value in getattr(part, name).items()
                }
            )
        self.scorer.ignored_weights |= part.scorer.ignored_weights
        self._keep_best_answers(gamma_index)

    def held_out_answers(self, candidate: int) -> tuple[Floats, Array]:
        """Each row's first decision values and prediction from a fold that held it out."""
        count, (c_index, gamma_index) = len(self._folds.y), divmod(candidate, self.scores.shape[1])
        shape, dtype = self._folds.answer_form
        scores, predictions = np.full((count, *shape), np.nan), np.ma.MaskedArray(np.zeros(count, dtype), mask=True)
        for split in reversed(range(len(self._splits))):
            if answers := self._answers.get((c_index, gamma_index, split)):
                test = self._splits[split].test
                scores[test], predictions[test] = answers
        return scores, predictions if np.ma.is_masked(predictions) else predictions.data

    def run(self, kernel: FittedKernel, arranged: Samples, monitor: Monitor, is_whole: bool = True) -> None:
        """Unless it `is_whole`, it is a `part`, which cannot tell which C is best."""
        folds = self._folds
        fold_rows = folds.problem_count * folds.problem_rows
        fold_work = len(self._Cs) * fold_rows * folds.problem_rows
        parts = spans(len(self._splits), int(_WORK_PER_BATCH // fold_work))
        kept = [self._group(part) for part in parts] if fold_rows * len(self._splits) <= _MOST_ROWS_KEPT else None

        def solve(task: tuple[FitContext, int, int], threads: ThreadGroup) -> None:
            context, gamma_index, k = task
            if not monitor.reason_to_stop():
                group = self._group(parts[k]) if kept is None else kept[k]
                self._solve(replace(context, threads=threads, is_sequential=True), gamma_index, group)

        with self.closing_progress_bar(), one_blas_thread():
            for contexts in self._rounds(kernel, arranged, monitor, len(parts)):
                tasks = [
                    (context, gamma_index, k) for gamma_index, context in contexts.items() for k in range(len(parts))
                ]
                first = tasks[0][0]
                if first.stored is None:
                    first.map(solve, tasks, [folds.problem_rows] * len(tasks))
                else:
                    first.threads.map(
                        solve, tasks, len(tasks) if fold_work * parts[0].stop >= _LEAST_WORK_FOR_THREADS else 1
                    )
                for gamma_index in contexts if is_whole else ():
                    self._keep_best_answers(gamma_index)

    @contextmanager
    def closing_progress_bar(self) -> Iterator[None]:
        """Close the bar when the block ends, with the word for how the search ended."""
        outcome = "interrupted"
        try:
            yield
            outcome = "done" if self.is_done.all() else Status.MAX_TIME
        finally:
            if self._bar is not None:
                self._bar.close(outcome, float(self.is_done.mean()))

    def _rounds(
        self, kernel: FittedKernel, arranged: Samples, monitor: Monitor, batches: int
    ) -> Iterator[dict[int, FitContext]]:
        """Contexts that may run together, by their gamma's place. A stored matrix lasts only until the next round."""
        folds, kernels = self._folds, [with_gamma(kernel, partial(float, gamma)) for gamma in self._gammas] or [kernel]
        contexts = {
            gamma_index: folds.blank._context(kernels[gamma_index], arranged, monitor) for gamma_index in self.order[:1]
        }
        [first] = contexts.values()
        if isinstance(first.gram, StoredGram):
            yield {0: replace(first, stored=first.gram)}
            return
        is_useful = is_costly(first.gram) or folds.problem_rows <= first.largest_stored_problem
        room = matrices_that_fit(len(folds.rows), first.settings.cache_bytes) if is_useful else 0
        # Distances that are cheap to compute again must not take the room of a second matrix, which the threads need.
        keeps_products = self._has_many_gammas and room >= (2 if is_costly(first.gram) else 3)
        store = SharedStore(arranged, folds.rows, keeps_products, first.threads)
        at_once = -(-_BATCHES_PER_THREAD * first.threads.size // batches)
        for part in spans(len(kernels), min(at_once, room - keeps_products) if room else at_once):
            if monitor.reason_to_stop():
                return
            contexts = {
                gamma_index: contexts.get(gamma_index) or folds.blank._context(kernels[gamma_index], arranged, monitor)
                for gamma_index in self.order[part]
            }
            yield {
                gamma_index: replace(context, stored=store.load(place, context.kernel, context.gram))
                if room
                else context
                for place, (gamma_index, context) in enumerate(contexts.items())
            }

    def _group(self, part: slice) -> _Group:
        weights, failures = {}, {}
        for split in range(part.start, part.stop):
            try:
                weights[split] = self._folds.training_weights(self._splits[split])
            except ValueError as error:
                failures[split] = str(error)
        return _Group(list(weights), self._folds.batch(np.array([*weights.values()])) if weights else None, failures)

    def _solve(self, context: FitContext, gamma_index: int, group: _Group) -> None:
        for split, cause in group.failures.items():
            self.failures.update({(c_index, gamma_index, split): cause for c_index in range(len(self._Cs))})
            self.is_done[:, gamma_index, split] = True
        if (batch := group.batch) is None:
            return
        started, c_order = time.perf_counter(), np.argsort(self._Cs)
        Cs, blocks = self._Cs[c_order].tolist(), None if context.stored or batch.pairs is None else batch.pairs.blocks
        path = context.solve(batch.problem, None, None, blocks, Cs)
        solved = time.perf_counter()
        scorer = HeldOutScorer(context, batch.problem, path, Cs)
        for fold, held_out in enumerate(self._held_out(context, scorer, group.splits, batch)):
            self._score(context, gamma_index, group.splits[fold], batch, fold, path, held_out)
        # The fits of a batch are not timed apart, so each is given its share of the steps.
        cells = np.ix_(c_order, np.array([gamma_index]), np.array(group.splits))
        steps = 1.0 + np.array([solution.steps for solution in path])
        shares = np.add.reduceat(steps, batch.bounds[:-1], axis=1)[:, None] / steps.sum()
        self.fit_times[cells] = (solved - started) * shares
        self.score_times[cells] = (time.perf_counter() - solved) / shares.size
        self._report_progress()

    def _report_progress(self) -> None:
        if self._bar is not None:
            done = int(self.is_done.sum())
            self._bar.update(done / self.is_done.size, f"{done} of {self.is_done.size} fits")

    def _held_out(
        self, context: FitContext, scorer: HeldOutScorer, splits: list[int], batch: FoldBatch
    ) -> list[_HeldOut]:
        """One for each fold, or none if time runs out.

        Among many classes the pairs' scores dwarf the data, so they are turned into answers a few rows at a time.
        """
        levels, problems, tests = len(self._Cs), np.diff(batch.bounds), [self._splits[k].test for k in splits]
        total = levels * self._folds.problem_count * sum(map(len, tests))
        count = max(1, -(-total // MOST_VALUES_AT_ONCE))
        pieces: list[list[_HeldOut]] = [[] for _ in splits]
        for piece in range(count):
            if piece and context.monitor.reason_to_stop():
                return []
            rows = [test[piece * len(test) // count : (piece + 1) * len(test) // count] for test in tests]
            sizes = np.array([len(own) for own in rows])
            places = (bounds_of(sizes)[:-1].repeat(problems), sizes.repeat(problems))
            scores = scorer.scores(np.concatenate(rows), *places)
            for fold, own in enumerate(np.split(scores, levels * (sizes * problems).cumsum()[:-1])):
                answers = self._folds.answers(batch, fold, own.reshape(problems[fold], -1))
                values, predictions = (answer.reshape(levels, sizes[fold], *answer.shape[1:]) for answer in answers)
                kept = own.reshape(problems[fold], levels, sizes[fold]) if count == 1 else None
                pieces[fold].append(_HeldOut(values, predictions, kept))
        return [_HeldOut.joined(own) for own in pieces]

    def _score(
        self,
        context: FitContext,
        gamma_index: int,
        split: int,
        batch: FoldBatch,
        fold: int,
        path: list[BatchSolution],
        held_out: _HeldOut,
    ) -> None:
        """Score one fold at every C."""
        folds, test, (first, stop) = self._folds, self._splits[split].test, batch.bounds[fold : fold + 2].tolist()
        values, predictions, scores = held_out.values, held_out.predictions, held_out.scores
        try:
            if self.scorer.is_default:
                defaults = folds.default_scores(folds.y[test], predictions, self.scorer.weights(test))
            else:
                score = self.scorer.on(test)
        except ValueError as error:
            self.failures.update({(c_index, gamma_index, split): str(error) for c_index in range(len(path))})
            self.is_done[:, gamma_index, split] = True
            return
        gamma = {"gamma": float(self._gammas[gamma_index])} if len(self._gammas) else {}
        for level, c_index in enumerate(np.argsort(self._Cs).tolist()):
            cell, C, worst = (
                (c_index, gamma_index, split),
                float(self._Cs[c_index]),
                path[level].statuses[first:stop].max(),
            )
            # An unfinished model's score would be no measure of its parameters.
            if worst == Status.MAX_TIME.code:
                return
            try:
                # A solved fit needs no model for the default score. Any other may prove to be an error.
                if worst != Status.OPTIMAL.code or not self.scorer.is_default:
                    problem = batch.problem.part(first, stop).with_bounds_times(C)
                    solution = path[level].part(batch.problem, first, stop)
                    model, sign = folds.model(context, self._splits[split], problem, solution, {"C": C, **gamma})
                    if context.monitor.reason_to_stop():
                        return
                    self.is_unsolved[cell] = model.fit_status_
                if self.scorer.is_default:
                    self.scores[cell] = defaults[level]
                else:
                    self.scores[cell] = score(model, None if scores is None else sign * scores[:, level])
                self._answers[cell] = values[level].copy(), predictions[level].copy()
            except ValueError as error:
                self.failures[cell] = str(error)
            self.is_done[cell] = True

    def _keep_best_answers(self, gamma_index: int) -> None:
        """Once a gamma is done, keep the answers of its best C alone."""
        scores = self.scores[:, gamma_index]
        scores = np.ascontiguousarray(scores[:, ~np.isnan(scores).all(axis=0)])
        if self.is_done[:, gamma_index].all() and scores.size and np.isfinite(means := scores.mean(axis=1)).any():
            best = int(np.nanargmax(means))
            self._answers = {
                cell: kept for cell, kept in self._answers.items() if cell[1] != gamma_index or cell[0] == best
            }
