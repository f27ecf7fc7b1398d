"""A stand-in for hlo_runner_main, with its flags, its output and its traps. The XLA behind it is jaxlib's.

Variables steer it:
  STAND_IN_CALLS   a file that gets a line of JSON for each launch
  STAND_IN_GPU     pretend to have a CUDA GPU, with the habits in gpu.py
  STAND_IN_LACKS   flags to leave out, as an older XLA does
  STAND_IN_FAULT   abort, hang, flood or out_of_memory
"""

import json
import os
import sys
import time

DEFAULTS = {
    "input_format": "text",
    "compile_only": False,
    "run": True,
    "dump_output_literal_to": "",
    "task_id": 0,
    "device_type": "gpu",
    "num_nodes": 1,
    "enable_mock_nccl": False,
    "address": "",
    "num_replicas": -1,
    "num_partitions": -1,
    "log_output": False,
    "run_xla_backend_only": False,
    "disable_all_hlo_passes": False,
    "use_spmd_partitioning": False,
    "use_shardy_partitioner": False,
    "is_spmd_partitioned_module": False,
    "xla_dump_to": "",
    "xla_dump_as_text": False,
    "xla_dump_as_proto": False,
    "hlo_argument_mode": "use_random_inputs",
    "random_seed": -1,
    "while_execution_count": -1,
    "num_repeats": 1,
    "profile_execution": False,
    "xla_gpu_dump_xspace_to": "",
    "output_mode": "return_outputs",
    "remove_infeed_outfeed": True,
    "compile_as_stablehlo": False,
    "use_layouts_from_hlo_module": False,
    "force_auto_layout": False,
    "execution_options_path": "",
    "debug_options_file": "",
    "run_single_shard_id": -1,
    "gpu_client_initialization_timeout_sec": 300,
    "gpu_client_mem_fraction": 0.75,
    "append_profile_to_csv_file": "",
}


def parse(words):
    """Whatever is not a known flag, written with =, is taken for a module."""
    known = {
        name: value for name, value in DEFAULTS.items() if name not in os.environ.get("STAND_IN_LACKS", "").split()
    }
    options, files = dict(DEFAULTS), []
    for word in words:
        name, equals, value = word[2:].partition("=")
        if not word.startswith("--") or name not in known or not (equals or isinstance(known[name], bool)):
            files.append(word)
        elif isinstance(known[name], bool):
            options[name] = {"true": True, "1": True, "false": False, "0": False}[value.lower() if equals else "1"]
        else:
            options[name] = type(known[name])(value)
    if files[:1] == ["--help"]:
        lines = (
            f"\t{f'--{name}={json.dumps(value)}':<33}\t{type(value).__name__}\t...\n" for name, value in known.items()
        )
        sys.exit(f"This tool lets you run an HLO module on one or more GPUs.\n\nusage: main\nFlags:\n{''.join(lines)}")
    return options, files


def abort(message):
    print(
        f"F0000 00:00:1.0    1 functional_hlo_runner.cc:1] {message}\n*** Check failure stack trace: ***",
        file=sys.stderr,
    )
    sys.stderr.flush()
    os.abort()


def main():
    options, files = parse(sys.argv[1:])
    if calls := os.environ.get("STAND_IN_CALLS"):
        with open(calls, "a") as record:  # noqa: PTH123
            print(json.dumps({**options, "pid": os.getpid(), "environment": dict(os.environ)}), file=record)
    fault = os.environ.get("STAND_IN_FAULT")
    if fault == "flood":
        sys.stderr.write("0.123456, " * 4_000_000 + "\n")
    if fault in ("abort", "flood"):
        abort("Check failed: planted fault")
    if fault == "hang":
        time.sleep(600)
    if fault == "out_of_memory":
        sys.exit("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 64.00GiB.")
    if options["disable_all_hlo_passes"] and not options["use_spmd_partitioning"]:
        os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_disable_all_hlo_passes=true".strip()
    if options["device_type"] == "gpu" and not os.environ.get("STAND_IN_GPU"):
        sys.exit('NOT_FOUND: Could not find registered platform with name: "cuda". Available platform names are: Host')
    if options["xla_dump_to"]:
        forms = "".join(f" --xla_dump_hlo_as_{form}={options[f'xla_dump_as_{form}']:d}" for form in ("text", "proto"))
        os.environ["XLA_FLAGS"] = (
            f'{os.environ.get("XLA_FLAGS", "")} --xla_dump_to="{options["xla_dump_to"]}"{forms}'.strip()
        )
    if options["device_type"] == "gpu":
        from gpu import run_module
    else:
        from running import run_module

    for file in files:
        runs = options["run"] and not options["compile_only"]
        print(f"\n** {'Running' if runs else 'Compiling'} {file} **", flush=True)
        run_module(file, options, runs, abort)


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)
