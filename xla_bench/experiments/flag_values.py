"""The values of XLA's flags that `tune` tries: those that the user names, or a built-in list."""

import re
from collections.abc import Sequence

from xla_bench.system.errors import InputError

MAX_VALUES = 200

_ON_ANY_GPU = {
    "xla_gpu_enable_triton_gemm": ["false"],
    "xla_gpu_enable_cublaslt": ["true", "false"],
    "xla_gpu_enable_command_buffer": [""],
    "xla_gpu_graph_min_graph_size": ["1"],
    "xla_gpu_enable_latency_hiding_scheduler": ["true"],
    "xla_gpu_enable_while_loop_double_buffering": ["true"],
}
# None of these gives up IEEE arithmetic. A release that lacks one refuses it, and the search goes on without it.
READY_LISTS = {
    "cpu": {
        "xla_cpu_experimental_ynn_fusion_type": ["-reduce", "-individual_dot", "+dot", "+eltwise"],
        "xla_cpu_prefer_vector_width": ["512"],
        "xla_cpu_multi_thread_eigen": ["false"],
        "xla_cpu_scheduler_type": ["CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"],
        "xla_cpu_copy_insertion_use_region_analysis": ["true"],
    },
    "cuda": {**_ON_ANY_GPU, "xla_gpu_cudnn_gemm_fusion_level": ["1"]},
    "rocm": _ON_ANY_GPU,
}


def ready_values(backend: str) -> dict[str, list[str]]:
    if backend not in READY_LISTS:
        raise InputError(f"there is no built-in list of flags for {backend}.", "Name your own: --search=FLAG=A,B")
    return READY_LISTS[backend]


def named_values(searches: Sequence[str]) -> dict[str, list[str]]:
    """Each is FLAG=A,B, or FLAG='A,B|C' for values with commas in them, or FLAG alone for true and false."""
    values: dict[str, list[str]] = {}
    for search in searches:
        flag, equals, listed = search.partition("=")
        name = flag.strip().lstrip("-").replace("-", "_")
        if not re.fullmatch(r"\w+", name):
            raise InputError(f"--search={search} names no flag.", "Write: --search=xla_cpu_prefer_vector_width=128,512")
        found = listed.removesuffix("|").split("|" if "|" in listed else ",") if equals else ["true", "false"]
        values[name] = list(dict.fromkeys([*values.get(name, []), *map(str.strip, found)]))
    if (count := sum(map(len, values.values()))) > MAX_VALUES:
        raise InputError(f"--search names {count} values, and the limit is {MAX_VALUES}.", "Search fewer at a time.")
    return values
