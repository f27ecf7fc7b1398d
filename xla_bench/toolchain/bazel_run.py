"""Runs one Bazel build: its progress, its log, its first error and its output file."""

import contextlib
import dataclasses
import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from xla_bench.system.errors import XlaBenchError
from xla_bench.system.redaction import redact_file, redact_words

_POLL_SECONDS = 0.2
_GRACE_SECONDS = 20
_ERROR_LINES = 15
_LINE_WIDTH = 400
_PROGRESS = re.compile(r"^(\[[\d,]+ / [\d,]+\].*|(?:Loading|Analyzing|Computing main repo mapping):.*)$", re.MULTILINE)
_DIAGNOSTIC = re.compile(r"\berror\b ?[:#]|undefined (reference|symbol)|^Error in \w+:|No space left|\bKilled\b")
_NEXT_MESSAGE = re.compile(r"(INFO|WARNING|ERROR|FAILED|DEBUG|Loading|Analyzing): |\[[\d,]+ / |Target //|Use --")


class BuildFailed(XlaBenchError):
    """These sources do not build."""


@dataclasses.dataclass
class BuildEvents:
    """Follows the Build Event Protocol's JSON stream."""

    step: str = "starting Bazel"
    execution_root: Path | None = None
    file_sets: dict[str, Any] = dataclasses.field(default_factory=dict)
    output_sets: list[str] = dataclasses.field(default_factory=list)

    def handle(self, event: dict[str, Any]) -> None:
        if steps := _PROGRESS.findall(event.get("progress", {}).get("stderr", "")):
            self.step = steps[-1].strip()[:160]
        if root := event.get("workspaceInfo", {}).get("localExecRoot"):
            self.execution_root = Path(root)
        if "namedSetOfFiles" in event:
            self.file_sets[event["id"]["namedSet"]["id"]] = event["namedSetOfFiles"]
        for group in event.get("completed", {}).get("outputGroup", []):
            if group.get("name") == "default":
                self.output_sets += [file_set["id"] for file_set in group.get("fileSets", [])]

    def built(self, wanted: Path) -> Path | None:
        """By its path, since with a remote cache a file's URI is the cache's."""
        files, pending = [], list(self.output_sets)
        while pending and self.execution_root:
            file_set = self.file_sets.get(pending.pop(), {})
            pending += [inner["id"] for inner in file_set.get("fileSets", [])]
            for file in file_set.get("files", []):
                files.append(self.execution_root.joinpath(*file.get("pathPrefix", []), file["name"]))
        files.sort(key=lambda file: (file.name != wanted.name, not file.parent.match(str(wanted.parent))))
        return next((file for file in files if file.is_file() and os.access(file, os.X_OK)), None)


def run_build(
    command: Sequence[str],
    wanted: Path,
    checkout: Path,
    environment: Mapping[str, str],
    log: Path,
    report: Callable[[str], None],
) -> Path:
    """The file `wanted`, inside Bazel's output."""
    events = BuildEvents()
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text(f"$ {shlex.join(redact_words(command))}\n", errors="replace")
    # The events repeat the command line, secrets and all, so they do not outlive the build.
    with tempfile.TemporaryDirectory(prefix="xla-bench-") as scratch:
        events_path = Path(scratch, "events.json")
        events_path.touch()
        watching = [f"--build_event_json_file={events_path}", "--bes_outerr_buffer_size=1", "--color=no", "--curses=no"]
        words = [*command[:-2], *watching, *command[-2:]]
        with log.open("ab") as output:
            try:
                bazel = subprocess.Popen(
                    words,
                    cwd=checkout,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                raise XlaBenchError(f"cannot start {command[0]}: {error.strerror}.", "Check that it runs.") from None
        try:
            _follow(bazel, events_path, log, events, report)
        finally:
            _cancel(bazel)
            redact_file(log)  # Bazel repeats a flag that it rejects, and announces those of its rc files
    if bazel.returncode:
        raise _failure(bazel.returncode, log)
    if built := events.built(wanted):
        return built
    raise BuildFailed(f"Bazel succeeded, but left no {wanted.name}.", f"Check your Bazel flags. The log: {log}")


def first_error(log_text: str) -> str:
    """Bazel's first error, and beneath it the tool's own, without the warnings and the command line in between."""
    lines = log_text.splitlines()[1:]
    start = next((at for at, line in enumerate(lines) if line.startswith(("ERROR: ", "FATAL: "))), None)
    if start is None:
        shown = lines[-_ERROR_LINES:]
    else:
        end = next((at for at in range(start + 1, len(lines)) if _NEXT_MESSAGE.match(lines[at])), len(lines))
        details = [line for line in lines[start + 1 : end] if line.strip()]
        cause = next((at for at, line in enumerate(details) if _DIAGNOSTIC.search(line)), None)
        shown = [lines[start], *(details[-_ERROR_LINES:] if cause is None else details[cause : cause + _ERROR_LINES])]
    return "\n".join(line if len(line) <= _LINE_WIDTH else f"{line[:_LINE_WIDTH]} ..." for line in shown)


def _follow(
    bazel: subprocess.Popen[bytes], path: Path, log: Path, events: BuildEvents, report: Callable[[str], None]
) -> None:
    offset, running = 0, True
    while running:
        with contextlib.suppress(subprocess.TimeoutExpired):
            bazel.wait(_POLL_SECONDS)
            running = False
        with path.open("rb") as stream:
            stream.seek(offset)
            for line in stream:
                if not line.endswith(b"\n"):
                    break
                offset += len(line)
                with contextlib.suppress(ValueError):
                    events.handle(json.loads(line))
        # Until its first event Bazel may be downloading itself, or waiting for another command, and says so there.
        report(events.step if offset else _last_line(log) or events.step)


def _last_line(log: Path) -> str:
    with log.open("rb") as stream:
        stream.readline()
        stream.seek(max(stream.tell(), log.stat().st_size - 1000))
        return stream.read().decode(errors="replace").strip().rpartition("\n")[2][:160]


def _cancel(bazel: subprocess.Popen[bytes]) -> None:
    """Bazel's client passes an interrupt on to its server, which then stops the compilers."""
    if bazel.poll() is not None:
        return
    try:
        os.killpg(bazel.pid, signal.SIGINT)
        bazel.wait(_GRACE_SECONDS)
    except (subprocess.TimeoutExpired, KeyboardInterrupt, ProcessLookupError):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(bazel.pid, signal.SIGKILL)
        bazel.wait()


def _failure(status: int, log: Path) -> XlaBenchError:
    error = first_error(log.read_text(errors="replace"))
    advice = []
    if re.search(r"\(Killed\)|Killed signal|OutOfMemoryError|out of memory", error):
        advice.append("Memory ran out. Build again with fewer jobs, such as --jobs=4; what is done is not lost.")
    # Any status but 1 is about the flags or the host, and would be the same for every commit.
    kind = BuildFailed if status == 1 and not advice else XlaBenchError
    ending = f"Bazel was killed by signal {-status}" if status < 0 else f"Bazel's exit status was {status}"
    return kind(f"the build failed ({ending}).", "\n".join([error, *advice, f"Full log: {log}"]))
