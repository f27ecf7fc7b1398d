"""How a job can fail without stopping the others."""

from xla_bench.results.enums import INPUT_ERROR_KINDS
from xla_bench.system.errors import ExitStatus, XlaBenchError


class JobFailed(XlaBenchError):
    """`kind` becomes the benchmark's `error_kind`."""

    def __init__(self, kind: str, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.args = (kind, cause, remedy)
        self.kind = kind
        self.exit_status = ExitStatus.BAD_INPUT if kind in INPUT_ERROR_KINDS else ExitStatus.FAILED
