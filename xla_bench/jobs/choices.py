"""A job's choices and defaults. They stand apart so that --help can show them without loading anything."""

BACKENDS = ("auto", "cpu", "cuda", "rocm", "tpu")
ARGUMENT_MODES = (
    "use_random_inputs",
    "use_shared_random_inputs",
    "use_random_normal_inputs",
    "use_device_id_as_input",
    "use_zeros_as_input",
    "uninitialized",
)
DEFAULT_ARGUMENT_MODE = ARGUMENT_MODES[0]
DEFAULT_TIME_BUDGET = 3.0
DEFAULT_TIMEOUT = 600.0
