"""Count the categories and words of new rows that a model has no feature for."""

import re
from collections import Counter, defaultdict
from typing import Any

from .._prepare.encoders import WORD, Categories, Words
from .._prepare.model import PreparedModel
from .._prepare.spelling import keys_of
from .output import tell

_SAMPLED_TEXTS = 1000  # of each chunk
# Up to this many, each category counts once as well. More have a long tail, most of which is new in any file.
_FEW_CATEGORIES = 12


class Unseen:
    def __init__(self, model: PreparedModel) -> None:
        encoders = getattr(model.preparation, "encoders", [])
        self._encoders = [encoder for encoder in encoders if isinstance(encoder, Categories | Words)]
        self._all: Counter[str] = Counter()
        self._unseen: Counter[str] = Counter()
        self._examples: dict[str, dict[str, str]] = defaultdict(dict)  # the first few, by their keys

    def add(self, frame: Any) -> None:
        for encoder in self._encoders:
            name, cells = encoder.column, frame[encoder.column].dropna()
            if isinstance(encoder, Categories):
                unseen = encoder.unknown(cells)
                count, new = len(cells), len(unseen)
                distinct = unseen.drop_duplicates()[: 2 * _FEW_CATEGORIES]
                examples = list(zip(keys_of(distinct), distinct, strict=True))
            else:
                words = re.findall(WORD, " ".join(cells.iloc[:: 1 + len(cells) // _SAMPLED_TEXTS]).lower())
                known = set(encoder.words)
                unseen = [word for word in words if word not in known]
                count, new, examples = len(words), len(unseen), [(word, word) for word in unseen[:1]]
            self._all[name] += count
            self._unseen[name] += new
            for key, cell in examples if len(self._examples[name]) <= _FEW_CATEGORIES else ():
                self._examples[name].setdefault(key, str(cell)[:60])

    @property
    def messages(self) -> list[tuple[str, str]]:
        """Each with its kind: a warning where most of a column is unseen, and a note on fewer categories."""
        return [message for encoder in self._encoders if (message := self._about(encoder))]

    def _about(self, encoder: Categories | Words) -> tuple[str, str] | None:
        name = encoder.column
        if not (count := self._unseen[name]):
            return None
        examples, is_most = list(self._examples[name].values()), 2 * count > self._all[name]
        if isinstance(encoder, Words):
            things, extent = "words", f"{count / self._all[name]:.0%} of them"
        else:
            things, extent = "categories", f"in {count:,} of {self._all[name]:,} rows"
            is_most |= len(encoder.levels) < min(len(examples), _FEW_CATEGORIES + 1)
        if is_most:
            return "warning", (
                f"Most {things} of {name!r} are unseen ({extent}), such as {examples[0]!r}. They were rare or absent "
                "in training, so they count for nothing. If they look garbled, pass --encoding or --format."
            )
        if isinstance(encoder, Words):
            return None
        return "note", (
            f"{name!r} has a category that was rare or absent in training, such as {examples[0]!r}, in "
            f"{count:,} row{'s' * (count > 1)}. It counts as none of the known ones."
        )


def tell_unseen(model: PreparedModel, frame: Any, kinds: tuple[str, ...] = ("note", "warning")) -> None:
    """About a whole table."""
    unseen = Unseen(model)
    unseen.add(frame)
    for kind, message in unseen.messages:
        if kind in kinds:
            tell(kind, message)
