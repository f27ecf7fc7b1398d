"""What the stand-in runner does with one module. It imports nothing of xla-bench, so it cannot share a mistake."""

import os
import re
import sys
from pathlib import Path

import jax
import jax.extend.xla
import numpy as np
from jaxlib import _hlo, _jax, _profiler
from literals import field, literal_text, plain_snapshot, streamed_snapshot

SNAPSHOTS = {"snapshot_proto_binary": plain_snapshot, "unoptimized_snapshot_proto_binary": streamed_snapshot}


def run_module(file, options, runs, abort):
    forced = re.findall(r"--xla_force_host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
    visible = int(forced[-1]) if forced else 1
    jax.config.update("jax_num_cpu_devices", visible)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    proto, recorded = load(file, options["input_format"])
    replicas, partitions = counts(options, visible)
    if replicas * partitions > visible:
        sys.exit(f"INVALID_ARGUMENT: No matching device found for device_id {visible}")
    if partitions > 1 and not options["use_spmd_partitioning"]:
        sys.exit(f"INVALID_ARGUMENT: num_partitions={partitions} but SPMD partitioning not enabled.")
    if b"xla.sdy." in proto and not (options["use_shardy_partitioner"] and options["use_spmd_partitioning"]):
        sys.exit("UNIMPLEMENTED: No registered implementation for custom call to xla.sdy.Sharding")
    devices = jax.devices()[: replicas * partitions]
    try:
        executable = compile_module(proto, np.reshape(devices, (replicas, partitions)), options)
    except RuntimeError as error:
        sys.exit(f"INTERNAL: {error}")
    if runs:
        execute(file, executable, devices, arguments_for(executable, recorded, devices), options, abort)


def load(file, input_format):
    """The HloModuleProto, and a snapshot's arguments."""
    if not Path(file).is_file():
        sys.exit(f"NOT_FOUND: {file}; No such file or directory")
    data = Path(file).read_bytes()
    if input_format in SNAPSHOTS:
        return SNAPSHOTS[input_format](data)
    if input_format == "proto_binary":
        return field(data, 1)[0], None
    try:
        if input_format == "stablehlo":
            return _jax.mlir.mlir_module_to_xla_computation(data).as_serialized_hlo_module_proto(), None
        # It knows one op that jaxlib does not, as a checkout that is ahead of the release does.
        text = data.decode().replace(" brand-new-op(", " negate(")
        return _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto(), None
    except RuntimeError:
        sys.exit("INVALID_ARGUMENT: Syntax error when trying to parse the text as a HloModule")


def counts(options, visible):
    """The module's own counts play no part."""
    replicas, partitions = options["num_replicas"], options["num_partitions"]
    if replicas < 0:
        return visible // max(partitions, 1), max(partitions, 1)
    return replicas, partitions if partitions > 0 else visible // replicas


def compile_module(proto, grid, options):
    settings = _jax.CompileOptions()
    settings.num_replicas, settings.num_partitions = grid.shape
    settings.device_assignment = _jax.DeviceAssignment.create(np.arange(grid.size).reshape(grid.shape))
    settings.executable_build_options.use_spmd_partitioning = options["use_spmd_partitioning"]
    settings.executable_build_options.use_shardy_partitioner = options["use_shardy_partitioner"]
    if options["run_xla_backend_only"]:
        mlir = placeholder_for(proto)
    else:
        mlir = _jax.mlir.xla_computation_to_mlir_module(_hlo.XlaComputation(proto))
    return grid.flat[0].client.compile_and_load(mlir, list(grid.flat), settings)


def placeholder_for(proto):
    """jaxlib always optimizes. So it gets a module of the same signature, and the real one once it is done."""
    signature = _hlo.XlaComputation(proto).program_shape()
    jax.extend.xla.register_hlo_module_transformation(
        lambda _: proto, name="backend_only", stage=jax.extend.xla.PipelineStage.PRE_SCHEDULER, platforms="cpu"
    )
    outputs = leaves([signature.result_shape()])
    zeros = jax.jit(lambda *_: list(map(jax.numpy.zeros_like, outputs)), keep_unused=True)
    return zeros.lower(*leaves(signature.parameter_shapes())).as_text()


def leaves(shapes):
    return [
        leaf
        for shape in shapes
        for leaf in (
            leaves(shape.tuple_shapes())
            if shape.is_tuple()
            else [jax.ShapeDtypeStruct(shape.dimensions(), shape.numpy_dtype())]
        )
    ]


def arguments_for(executable, recorded, devices):
    """Each device's arrays."""
    optimized = _hlo.XlaComputation(executable.hlo_modules()[0].as_serialized_hlo_module_proto())
    expected = leaves(optimized.program_shape().parameter_shapes())
    if recorded is None:
        return [list(map(random_value, expected))] * len(devices)
    given = recorded([leaf.dtype for leaf in expected])
    wanted, found = [[leaf.shape for leaf in expected]] * len(devices), [[a.shape for a in each] for each in given]
    if found != wanted:
        sys.exit(f"INVALID_ARGUMENT: Executable expected shapes {wanted} but got {found}")
    return given


def random_value(leaf):
    """Integers cover their type's range. The real runner bounds only those that an op takes directly as indices."""
    random = np.random.default_rng(0)
    if leaf.dtype.kind in "iu":
        return random.integers(np.iinfo(leaf.dtype).min, np.iinfo(leaf.dtype).max, leaf.shape, leaf.dtype)
    return np.asarray(random.uniform(-0.1, 0.2, leaf.shape)).astype(leaf.dtype)


def execute(file, executable, devices, values, options, abort):
    repeats, xspace = options["num_repeats"], options["xla_gpu_dump_xspace_to"]
    for device, arrays in enumerate(values) if options["log_output"] else ():
        for array in arrays:
            print(f"I0000 device_id={device}, input = {literal_text(array)}", file=sys.stderr)
    on_each = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), "device"), jax.sharding.PartitionSpec())

    def joined(buffers):
        return jax.make_array_from_single_device_arrays(buffers[0].shape, on_each, buffers)

    placed = [jax.device_put(arrays, device, may_alias=False) for arrays, device in zip(values, devices, strict=True)]
    arguments = [joined(list(buffers)) for buffers in zip(*placed, strict=True)]
    donations = re.findall(r"\{(\d*)\}: \((\d+), ", executable.hlo_modules()[0].to_string().partition("\n")[0])
    for repeat in range(repeats):
        profiler = start_profiler() if xspace and repeat == repeats - 1 else None
        outputs = executable.execute_sharded(arguments).disassemble_into_single_device_arrays()
        jax.block_until_ready(outputs)
        if profiler:
            print(f"I0000 Saving xspace result to {xspace}", file=sys.stderr)
            if not Path(xspace).parent.is_dir():
                abort(f"Check failed: WriteBinaryProto(...) is OK (NOT_FOUND: {xspace}; No such file or directory)")
            Path(xspace).write_bytes(profiler.stop())
        for output, argument in donations:
            arguments[int(argument)] = joined(outputs[int(output or 0)])
    if options["output_mode"] != "not_return_outputs":
        write_outputs(outputs, options, abort)
    for repeat in range(repeats) if options["profile_execution"] else ():
        print(f"## Execution time, file={file} repeat={repeat} duration=0ns")


def start_profiler():
    options = _profiler.ProfileOptions()
    options.python_tracer_level, options.enable_hlo_proto = 0, True
    return _profiler.ProfilerSession(options)


def write_outputs(outputs, options, abort):
    stem, _, suffix = options["dump_output_literal_to"].rpartition(".")
    if stem and suffix != "txt":
        abort('Check failed: suffix == std::string("txt")')
    for number, buffers in enumerate(outputs):
        for device, buffer in enumerate(buffers):
            text = literal_text(np.asarray(buffer))
            if options["log_output"]:
                print(f"I0000 output[{number}]: {text}", file=sys.stderr)
            if stem:
                Path(f"{stem}.task_{options['task_id']}.device_{device}.literal_{number}.txt").write_text(text)
