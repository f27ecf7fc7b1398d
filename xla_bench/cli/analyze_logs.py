"""`analyze`, when what it is given is hlo_runner_main's saved output."""

import argparse

from xla_bench.cli.output import DEFAULT_TOP, FORMATS, print_result
from xla_bench.cli.progress import say
from xla_bench.system.errors import ExitStatus, InputError

_FLAGS_FOR_TRACES = ("group_by", "filter", "start", "end", "peak_flops", "peak_bandwidth")


def analyze_runner_logs(args: argparse.Namespace) -> ExitStatus | None:
    """None if none of the files is such a log."""
    from xla_bench.devices.description import Machine
    from xla_bench.engines.hlo_runner.saved_log import benchmarks_in_logs, runner_log_text
    from xla_bench.results.model import Result

    texts = {path: runner_log_text(path) for path in args.traces}
    logs = [text for text in texts.values() if text]
    if not logs:
        return None
    if others := [path for path, text in texts.items() if not text]:
        raise InputError(f"{others[0]} is no log of hlo_runner_main, as another file is.", "Analyze them separately.")
    idle = [name for name in _FLAGS_FOR_TRACES if getattr(args, name) not in (None, [])]
    if idle := idle + ([] if args.format in FORMATS else [f"format={args.format}"]):
        raise InputError(f"--{idle[0]} needs a trace, and a runner's log has only times.", "Leave it out.")
    result = Result.new(Machine(), benchmarks_in_logs(logs), args.command_line)
    top = DEFAULT_TOP if args.top is None else args.top
    if args.output_dir:
        from xla_bench.reports.saving import save_markdown
        from xla_bench.results.folder import claim_folder
        from xla_bench.results.store import save_result

        folder = claim_folder(args.output_dir)
        save_markdown(result, folder)
        save_result(result, folder)
        say(f"Saved in {folder}")
    print_result(result, args.format, top)
    return result.exit_status()
