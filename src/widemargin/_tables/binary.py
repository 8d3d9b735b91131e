"""What the readers of workbooks and Parquet files share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def failing_as(kind: str) -> Iterator[None]:
    """These readers raise whatever their parsers do, and warn about styles that do not matter here."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"it cannot be read as {kind}, so it may be damaged or of another kind ({error}).") from error
