"""Reading and writing result files."""

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from xla_bench.results.criteria import MANIFEST_FILE, Criteria, Manifest
from xla_bench.results.folder import CLAIM_FILE, unique_stem
from xla_bench.results.model import SCHEMA_VERSION, Benchmark, Result
from xla_bench.system.errors import InputError
from xla_bench.system.files import decode_text, read_input, write_whole
from xla_bench.system.redaction import redact_data

RESULT_FILE = "result.json"
PARTS_FOLDER = "finished"
MAX_RESULT_BYTES = 2_000_000_000

_Stored = TypeVar("_Stored")


def to_json(record: Any) -> str:
    """With its secrets masked."""
    fields = redact_data(msgspec.to_builtins(record))
    try:
        encoded = msgspec.json.encode(fields)
    except UnicodeEncodeError:  # a file's name that is not UTF-8
        encoded = json.dumps(fields, ensure_ascii=False).encode(errors="replace")
    return msgspec.json.format(encoded, indent=2).decode() + "\n"


def save_result(result: Result, folder: Path) -> None:
    write_whole(folder / RESULT_FILE, to_json(result))


def result_file(path: Path) -> Path:
    """Users name a result by its folder or by its file. Its artifacts are relative to this file's parent."""
    return path / RESULT_FILE if path.is_dir() else path


def part_file(folder: Path, id: str) -> Path:
    """Where a finished benchmark is kept until the whole result is saved."""
    return folder / PARTS_FOLDER / f"{unique_stem(id)}.json"


def load_result(path: str | Path) -> Result:
    """Reads a result from its folder or its JSON file."""
    file = result_file(Path(path))
    if file.name == RESULT_FILE and not file.exists():
        _refuse_if_interrupted(file.parent)
    result = load_record(file, Result, "result")
    if file.name != RESULT_FILE:
        return result
    # A suite that was interrupted, or that an earlier release ran, has its criteria only in suite.json.
    if result.criteria == Criteria() and "suite" in result.command and file.with_name(MANIFEST_FILE).exists():
        result = msgspec.structs.replace(result, criteria=load_manifest(file.parent).criteria())
    if result.complete:
        return result
    # A run that was killed can have finished benchmarks that its result file does not list yet.
    parts = (load_record(part, Benchmark, "benchmark") for part in sorted(file.parent.glob(f"{PARTS_FOLDER}/*.json")))
    by_id = {benchmark.id: benchmark for benchmark in (*result.benchmarks, *parts)}
    return msgspec.structs.replace(result, benchmarks=list(by_id.values()))


def _refuse_if_interrupted(folder: Path) -> None:
    """`ab`, `bisect` and `tune` write their JSON file last."""
    if (folder / CLAIM_FILE).exists() and not any(folder.glob("*.json")):
        remedy = "Run the same command again."
        if sides := [str(side) for side in (folder / "base", folder / "head") if (side / RESULT_FILE).exists()]:
            remedy += f" What it had measured is in {' and '.join(sides)}."
        raise InputError(f"{folder} has no result: its command was interrupted, or is still running.", remedy)


def load_manifest(folder: Path) -> Manifest:
    return load_record(folder / MANIFEST_FILE, Manifest, "record of a suite")


def load_cached(path: Path, kind: type[_Stored]) -> _Stored | None:
    """For a file of our own that we can do without. Returns None if it is absent or damaged."""
    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except (OSError, ValueError, msgspec.ValidationError):
        return None


def load_record(path: Path, record_type: type[_Stored], noun: str) -> _Stored:
    remedy = f"Name a {noun} that xla-bench wrote: its folder, its JSON file, or the output of --format=json."
    text = decode_text(read_input(path, MAX_RESULT_BYTES))
    # Redirected output can have log lines above the JSON.
    start = 0 if text.lstrip().startswith("{") else max(text.find("\n{"), 0)
    try:
        fields = msgspec.json.decode(text[start:])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not whole JSON: {error}.", remedy) from None
    version = fields.get("schema_version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this xla-bench reads up to {SCHEMA_VERSION}.",
            "Upgrade xla-bench.",
        )
    try:
        return msgspec.convert(redact_data(fields), record_type)  # an earlier release stored secrets
    except (msgspec.ValidationError, RecursionError) as error:
        raise InputError(f"{path} is not a {noun}: {error}.", remedy) from None
