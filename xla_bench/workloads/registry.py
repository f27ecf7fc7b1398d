"""The workloads, by the key that names each in a suite's benchmark."""

from xla_bench.workloads.llama.step import llama_steps
from xla_bench.workloads.protocol import Workload

WORKLOADS: dict[str, Workload] = {"llama": llama_steps}
