"""Those of hlo_runner_main's flags whose effect on the embedded engine depends on the module."""

import contextlib
from pathlib import Path

from xla_bench.engines.failures import JobFailed
from xla_bench.engines.log import Log
from xla_bench.engines.protocol import Description
from xla_bench.results.enums import ErrorKind

_MOST_SHOWN = 10_000  # of a larger array, only the edges


def check_partitioner(asked: dict[str, str], module: Description) -> None:
    needed = {"use_spmd_partitioning": "true", "use_shardy_partitioner": str(module.shardy).lower()}
    for name, value in needed.items():
        if module.partitions > 1 and asked.get(name, value) != value:
            cause = f"the embedded engine cannot honour --{name}={asked[name]}: it follows the module."
            raise JobFailed(ErrorKind.INPUT, cause, "Leave the flag out, or use --engine=hlo_runner.")


def log_values(inputs: Path, outputs: Path, log_path: Path, verbose: bool) -> None:
    """For --log_output, from two .npz files."""
    import numpy as np

    with contextlib.closing(Log(log_path, verbose)) as log:
        for kind, path in (("input", inputs), ("output", outputs)):
            with np.load(path) as arrays:
                for number, array in enumerate(arrays.values()):
                    values = np.array2string(array, separator=", ", floatmode="unique", threshold=_MOST_SHOWN)
                    log.write(f"{kind}[{number}]: {array.dtype}{list(array.shape)} {values}\n".encode())
