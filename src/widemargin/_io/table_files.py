"""A table that is spread over a folder or a pattern of files: which they are, and what their columns have in common."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .table_names import match_names
from .table_options import Kind

_TABLE_ENDING = re.compile(r"\.(csv|tsv|parquet|pq|part)(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)


def files_of(source: str | os.PathLike[str]) -> list[str]:
    """The source itself, unless it is a folder or a pattern. Numbers in names count as numbers: part2, part10."""
    source = os.fspath(source)
    if os.path.isdir(source):
        # Names that start with _ or . are a writer's own notes, such as _SUCCESS.
        inside = glob.glob("**", root_dir=source, recursive=True)
        wanted = (name for name in inside if not any(part.startswith("_") for part in Path(name).parts))
        found = [os.path.join(source, name) for name in wanted if _TABLE_ENDING.search(name)]
    elif not os.path.lexists(source) and re.search(r"[*?[]", source):
        found = glob.glob(source, recursive=True)
    else:
        return [source]
    if not (found := [path for path in found if os.path.isfile(path)]):
        raise ValueError(
            f"{source} has no CSV, TSV or Parquet file." if os.path.isdir(source) else f"No file matches {source}."
        )
    return sorted(found, key=lambda path: [int(p) if k % 2 else p for k, p in enumerate(re.split("([0-9]+)", path))])


@dataclass(frozen=True)
class Outline:
    """What one file says of its columns. A column without values says nothing of its kind."""

    file: str
    kinds: dict[str, Kind | None]


def common_kinds(outlines: Sequence[Outline]) -> dict[str, Kind]:
    """Under the first file's names. A column of numbers in one file and of words in another is text."""
    first = outlines[0]
    seen: dict[str, set[Kind]] = {name: set() for name in first.kinds}
    for outline in outlines:
        for own, name in same_columns(outline.file, list(outline.kinds), first.file, list(first.kinds)).items():
            seen[name].update(filter(None, [outline.kinds[own]]))
    return {name: kinds.pop() if len(kinds) == 1 else "text" for name, kinds in seen.items()}


def same_columns(file: str, names: list[str], first_file: str, first_names: list[str]) -> dict[str, str]:
    """For each of a file's columns, its name in the first file."""
    matched = match_names(names, first_names)
    if absent := [name for name in first_names if name not in matched.values()]:
        raise ValueError(f"{file} lacks the column {absent[0]!r}, which {first_file} has. Use a narrower pattern.")
    if extra := [name for name in names if name not in matched]:
        raise ValueError(f"{file} has the column {extra[0]!r}, which {first_file} lacks. Use a narrower pattern.")
    return matched


def about_files(files: Sequence[str]) -> list[str]:
    if len(files) == 1:
        return []
    notes = [f"Read {len(files):,} files as one table, from {files[0]!r} on. Lines count on from file to file."]
    if keys := re.findall(r"([^/\\=]+)=[^/\\]*[/\\]", os.path.relpath(files[0], os.path.commonpath(files))):
        notes.append(f"Folder names are not read as columns, so {keys[0]!r} counts only if the files hold it.")
    return notes
