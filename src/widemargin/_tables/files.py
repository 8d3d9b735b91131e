"""A table that is spread over a folder or a pattern of files: which they are. Light enough for `--help`."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

_TABLE_ENDING = re.compile(r"\.(csv|tsv|arff|parquet|pq|part)(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)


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
    if not (found := [path for path in found if os.path.isfile(path) and os.path.getsize(path)]):
        raise ValueError(
            f"{source} has no CSV, TSV, ARFF or Parquet file."
            if os.path.isdir(source)
            else f"No file matches {source}."
        )
    return sorted(found, key=lambda path: [int(p) if k % 2 else p for k, p in enumerate(re.split("([0-9]+)", path))])


def about_files(files: Sequence[str]) -> list[str]:
    if len(files) == 1:
        return []
    notes = [f"Read {len(files):,} files as one table, from {files[0]!r} on. Lines count on from file to file."]
    if keys := re.findall(r"([^/\\=]+)=[^/\\]*[/\\]", os.path.relpath(files[0], os.path.commonpath(files))):
        notes.append(f"Folder names are not read as columns, so {keys[0]!r} counts only if the files hold it.")
    return notes
