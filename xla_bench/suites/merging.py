"""Joins the results of a suite's shards or cells, and notices one that is missing or doubled."""

import collections
import dataclasses
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec

from xla_bench.jobs.job import JobFiles
from xla_bench.results.criteria import MANIFEST_FILE, Manifest
from xla_bench.results.folder import claim_folder, unique_stem
from xla_bench.results.model import Result
from xla_bench.results.store import load_manifest, load_result, result_file, to_json
from xla_bench.suites.prepared import job_record
from xla_bench.suites.result_folder import save_in_order
from xla_bench.system.errors import InputError
from xla_bench.system.files import write_whole, writing
from xla_bench.system.units import format_names


@dataclasses.dataclass(frozen=True)
class Merged:
    result: Result
    folder: Path
    gaps: list[str]  # a sentence for each


@dataclasses.dataclass(frozen=True)
class _Part:
    folder: Path
    manifest: Manifest
    result: Result


def merge(paths: Sequence[Path], output_dir: Path | None, command: Sequence[str]) -> Merged:
    """With a gap, what there is gets saved as an incomplete result."""
    parts = [_Part(each, load_manifest(each), load_result(each)) for path in paths for each in _part_folders(path)]
    _refuse_other_runs(parts)
    _refuse_duplicates(parts)
    planned = list(dict.fromkeys(id for part in parts for id in part.manifest.planned))
    manifest = msgspec.structs.replace(
        parts[0].manifest,
        planned=planned,
        is_whole_suite=any(part.manifest.is_whole_suite for part in parts),
        cell=None,
        shard=None,
        limits={id: limits for part in parts for id, limits in part.manifest.limits.items()},
        derived_limits={name: limits for part in parts for name, limits in part.manifest.derived_limits.items()},
        is_merged=True,
    )
    gaps = _gaps(parts, planned)
    folder = claim_folder(output_dir)
    machines = {}
    for part in parts:
        for benchmark in part.result.benchmarks:
            _copy_files(benchmark.id, part.folder, folder)
            record = job_record(part.folder, benchmark.id)
            machines[benchmark.id] = record.machine if record else part.result.machine
    write_whole(folder / MANIFEST_FILE, to_json(manifest))
    result = msgspec.structs.replace(
        min((part.result for part in parts), key=lambda each: each.created),
        complete=not gaps,
        command=list(command),
        criteria=manifest.criteria().overridden_by(parts[0].result.criteria),
        benchmarks=[benchmark for part in parts for benchmark in part.result.benchmarks],
    )
    return Merged(save_in_order(result, planned, machines, folder), folder, gaps)


def _part_folders(path: Path) -> list[Path]:
    """A part's folder or result file, or a folder that holds parts, as CI unpacks them."""
    if not path.exists():
        raise InputError(f"{path} does not exist.", "Name the shards' folders, or the folder that holds them.")
    folder = result_file(path).parent
    if (folder / MANIFEST_FILE).is_file():
        return [folder]
    below = [file.parent for depth in (1, 2, 3) for file in sorted(path.glob("*/" * depth + MANIFEST_FILE))]
    # An earlier merge can lie among its own parts.
    if found := [each for each in below if not load_manifest(each).is_merged]:
        return found
    raise InputError(f"{path} holds no result of a suite.", f"Keep a shard's whole folder, with its {MANIFEST_FILE}.")


def _refuse_other_runs(parts: Sequence[_Part]) -> None:
    first = parts[0]
    for part in parts[1:]:
        remedy = "Merge only the parts of one run."
        if part.manifest.digest != first.manifest.digest:
            raise InputError(f"{first.folder} and {part.folder} ran different suites or modules.", remedy)
        one, other = first.result.revision, part.result.revision
        if one and other and one.commit != other.commit:
            raise InputError(
                f"{first.folder} is of commit {one.commit[:10]}, {part.folder} of {other.commit[:10]}.", remedy
            )


def _refuse_duplicates(parts: Sequence[_Part]) -> None:
    holders: dict[str, _Part] = {}
    for part in parts:
        for id in (benchmark.id for benchmark in part.result.benchmarks):
            if (other := holders.setdefault(id, part)) is not part:
                shard = part.manifest.shard
                what = "shard {}/{}".format(*shard) if shard and shard == other.manifest.shard else id
                raise InputError(f"{what} is there twice: in {other.folder} and in {part.folder}.", "Leave one out.")


def _gaps(parts: Sequence[_Part], planned: Sequence[str]) -> list[str]:
    present: dict[tuple[str | None, int], set[int]] = collections.defaultdict(set)
    for manifest in (part.manifest for part in parts):
        if manifest.shard:
            present[manifest.cell, manifest.shard[1]].add(manifest.shard[0])
    gaps = [
        f"shard {format_names(absent)}{f' of the cell {cell}' if cell else ''} is missing."
        for (cell, count), indices in present.items()
        if (absent := [f"{index}/{count}" for index in range(1, count + 1) if index not in indices])
    ]
    gaps += [f"the run in {part.folder} was interrupted." for part in parts if not part.result.complete]
    have = {benchmark.id for part in parts for benchmark in part.result.benchmarks}
    if lacking := [id for id in planned if id not in have]:
        gaps.append(f"{len(lacking):,} of {len(planned):,} benchmarks are missing: {format_names(lacking)}")
    return gaps


def _copy_files(id: str, source: Path, target: Path) -> None:
    old, new = JobFiles(source, unique_stem(id)), JobFiles(target, unique_stem(id))
    for origin, copy in ((old.folder, new.folder), (old.xspace.parent, new.xspace.parent)):
        with writing(copy):
            if origin.is_dir():
                shutil.copytree(origin, copy, symlinks=True, dirs_exist_ok=True)
