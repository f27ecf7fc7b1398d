"""hlo_runner_main's flags that xla-bench has no flag of its own for. Loads nothing, so that --help stays quick."""

from collections.abc import Sequence

XSPACE_FLAG = "xla_gpu_dump_xspace_to"
VALUES_LOG = "values.log"
# The engine turns these on for a module that needs them, so "false" is a choice too.
PARTITIONER_FLAGS = ("use_spmd_partitioning", "use_shardy_partitioner")

# With their defaults. They go to the runner as they are.
PASSED_ON = {
    "use_spmd_partitioning": "false",
    "use_shardy_partitioner": "false",
    "is_spmd_partitioned_module": "false",
    "disable_all_hlo_passes": "false",
    "while_execution_count": "-1",
    "remove_infeed_outfeed": "true",
    "compile_as_stablehlo": "false",
    "use_layouts_from_hlo_module": "false",
    "force_auto_layout": "false",
    "execution_options_path": "",
    "debug_options_file": "",
    "gpu_client_mem_fraction": "0.75",
    "gpu_client_initialization_timeout_sec": "300",
    "enable_mock_nccl": "false",
    "run_single_shard_id": "-1",
}
# The runner parses these, and never reads them.
WITHOUT_EFFECT = ("compile_as_stablehlo", "use_layouts_from_hlo_module", "force_auto_layout")
# The engine acts on these itself, because it starts the runner more than once.
ACTED_ON = {
    "log_output": "false",
    "output_mode": "return_outputs",
    "dump_output_literal_to": "",
    XSPACE_FLAG: "",
}


def flag_values(words: Sequence[str]) -> dict[str, str]:
    """From `--name=value` words. A bare `--name` is true, and the last of a name counts."""
    parts = (word.removeprefix("--").partition("=") for word in words)
    return {name: value if equals else "true" for name, equals, value in parts}


def passed_on(words: Sequence[str]) -> dict[str, str]:
    return {name: value for name, value in flag_values(words).items() if name not in ACTED_ON}


def flag_words(values: dict[str, str]) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items()]
