"""The schema's parts for a perceptron: its record of training, the state that `partial_fit` resumes from, its trace."""

from typing import Any

import numpy as np

from ..._perceptron.fit import KernelStream, LinearStream
from ..._perceptron.problem import RunningSums, UpdateTotals
from ..._perceptron.trace import Trace
from .fields import (
    Field,
    SchemaPart,
    Sizes,
    count,
    floats,
    group,
    instance,
    integers,
    one_of,
    optional,
    require,
    samples,
)
from .svms import kernel_samples


def _per_decision(axis: str) -> Field:
    """Counts, which have no first axis if there is one decision."""
    return lambda value, sizes: integers(*["decisions"][: sizes["decisions"] > 1], axis)(value, sizes)


def training_record(counted_rows: str) -> SchemaPart:
    attributes = {
        "update_counts_": _per_decision(counted_rows),
        "n_iter_": count("passes"),
        "mistakes_": _per_decision("passes"),
        "n_updates_": count(),
        "converged_": instance(bool),
    }
    return SchemaPart(
        attributes,
        {"bias": one_of(0.0, 1.0)},
        lambda model: {"bias": model._bias},
        lambda model, extras, sizes: setattr(model, "_bias", float(extras["bias"])),
    )


def _sums(width: str) -> dict[str, Field]:
    """The running sums of a perceptron's stream. docs/saving.md says what each key holds."""
    lines = floats("decisions", width)
    return {"last": lines, "late": lines, "best": lines, "steps": integers("decisions"), "traffic": floats("decisions")}


def _take_sums(running: RunningSums, clock: UpdateTotals) -> dict[str, Any]:
    lines = {"last": running.last, "late": running.late, "best": running.best}
    return {**lines, "steps": clock.steps, "traffic": clock.traffic}


def _rebuild_sums(stream: dict[str, Any]) -> tuple[RunningSums, UpdateTotals]:
    return RunningSums(stream["last"], stream["late"], stream["best"]), UpdateTotals(stream["steps"], stream["traffic"])


def _restore_linear_stream(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    require(sizes["weights"] == sizes["features"] + 1, "stream is not a weight for each feature and an intercept")
    model._stream = LinearStream(*_rebuild_sums(extras["stream"]))


LINEAR_STREAM = SchemaPart(
    {"form_": one_of("primal", "dual")},
    {"stream": group(**_sums("weights"))},
    lambda model: {"stream": _take_sums(model._stream.weights, model._stream.clock)},
    _restore_linear_stream,
)

ROWS_SEEN = SchemaPart({}, {"rows_seen": count("rows", 1)}, lambda model: {"rows_seen": model._stream.rows_seen})


def _take_kernel_stream(model: Any) -> dict[str, Any]:
    stream = model._stream
    voters = {"rows": stream.numbers, "vectors": stream.vectors, "queue": stream.queue}
    return {"stream": {**voters, **_take_sums(stream.votes, stream.clock)}}


def _restore_kernel_stream(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    stream = extras["stream"]
    require((np.diff(stream["rows"]) > 0).all(), "stream rows do not rise")
    require(len(np.unique(stream["queue"])) == len(stream["queue"]), "stream queue holds a row twice")
    votes, clock = _rebuild_sums(stream)
    model._stream = KernelStream(stream["vectors"], stream["rows"], votes, stream["queue"], clock, sizes["rows"])


_KERNEL_STREAM = group(
    rows=integers("stored rows", below="rows"),
    vectors=kernel_samples("stored rows"),
    queue=integers("queued rows", below="stored rows"),
    **_sums("stored rows"),
)
KERNEL_STREAM = SchemaPart({}, {"stream": _KERNEL_STREAM}, _take_kernel_stream, _restore_kernel_stream)

_UPDATES = {
    "passes": integers("updates", below="passes"),
    "rows": integers("updates", below="rows"),
    "decisions": integers("updates", below="decisions"),
    "changes": floats("updates"),
    "dropped": integers("updates", least=-1, below="rows"),
}
_TRACE = group(
    **_UPDATES,
    voters=integers("voters", below="rows"),
    start_votes=floats("decisions", "voters"),
    vectors=optional(samples("voters")),
    start_weights=optional(floats("decisions", "weights")),
)


def _take_trace(model: Any) -> dict[str, Any]:
    trace = model.trace_
    if trace is None:
        return {"trace": None}
    start = {"voters": trace._voters, "start_votes": trace._start_votes}
    linear = {"vectors": trace._vectors, "start_weights": trace._start_weights}
    return {"trace": {**{name: getattr(trace, name) for name in _UPDATES}, **start, **linear}}


def _restore_trace(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    model.trace_, trace = None, extras["trace"]
    if trace is None:
        return
    voters, named = trace["voters"], np.concatenate([trace["rows"], trace["dropped"][trace["dropped"] >= 0]])
    require((np.diff(voters) > 0).all() and np.isin(named, voters).all(), "trace names a row that never voted")
    model.trace_ = Trace(
        **{name: trace[name] for name in _UPDATES},
        _row_count=sizes["rows"],
        _bias=model._bias,
        _voters=voters,
        _start_votes=trace["start_votes"],
        _vectors=trace["vectors"],
        _start_weights=trace["start_weights"],
    )


TRACE = SchemaPart({}, {"trace": optional(_TRACE)}, _take_trace, _restore_trace)
