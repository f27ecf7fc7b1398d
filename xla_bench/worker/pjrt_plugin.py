"""`--pjrt_plugin`: another build of XLA, as a shared library, in place of the one in jaxlib."""

from __future__ import annotations

import ctypes
import dataclasses
import os
from pathlib import Path

from . import xla
from .failure import Failure, xla_reason

# Values of PJRT_Extension_Type, in xla/pjrt/c/pjrt_c_api.h.
_GPU_CUSTOM_CALL, _PROFILER, _TPU_TOPOLOGY, _XLA_TRANSFORM = 0, 1, 16, 24
_NAME_ONE = "Name the library that `xla-bench build --plugin` prints, or another PJRT plugin of XLA."


class _Extension(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("type", ctypes.c_int), ("next", ctypes.c_void_p))


class _Api(ctypes.Structure):
    """The start of PJRT_Api, which every version keeps."""

    _fields_ = (("size", ctypes.c_size_t), ("extensions", ctypes.c_void_p))


@dataclasses.dataclass(frozen=True)
class Plugin:
    path: str
    extensions: frozenset[int]

    @property
    def is_for_gpus(self) -> bool:
        return _GPU_CUSTOM_CALL in self.extensions

    @property
    def has_profiler(self) -> bool:
        return _PROFILER in self.extensions

    @property
    def can_replace_modules(self) -> bool:
        return _XLA_TRANSFORM in self.extensions


def open_plugin(path: str, xla_flags: str) -> Plugin:
    """The worker must have started without XLA_FLAGS: jaxlib would abort on a flag that only the plugin knows."""
    xla.parse_flags()
    os.environ["XLA_FLAGS"] = xla_flags
    _use_cuda_tools_in(Path(f"{path}.runfiles"))
    try:
        get_api = ctypes.CDLL(path).GetPjrtApi
    except OSError as error:
        reason = str(error).removeprefix(f"{path}: ")
        remedy = f"{_NAME_ONE} A copy of the file alone may not find its libraries."
        raise Failure("setup", f"the plugin {path} does not load: {reason}.", remedy) from None
    except AttributeError:
        raise Failure("setup", f"{path} is not a PJRT plugin: it has no GetPjrtApi.", _NAME_ONE) from None
    get_api.restype = ctypes.c_void_p
    if not (api := get_api()):
        raise Failure("setup", f"the plugin {path} does not load: its GetPjrtApi returns null.", _NAME_ONE)
    types, address = set(), _Api.from_address(api).extensions
    while address:
        extension = _Extension.from_address(address)
        types.add(extension.type)
        address = extension.next
    return Plugin(path, frozenset(types))


def register(plugin: Plugin, backend: str, cpu_devices: int) -> None:
    """From here on jax reaches `backend` through the plugin alone."""
    if backend == "tpu" or _TPU_TOPOLOGY in plugin.extensions:
        remedy = "To choose a build of libtpu: --environment=TPU_LIBRARY_PATH=PATH"
        raise Failure("setup", "--pjrt_plugin takes plugins for CPUs and GPUs only.", remedy)
    if plugin.is_for_gpus and backend == "cpu":
        remedy = "Run it on a host with a GPU, or only compile: --target=h100"
        raise Failure("setup", f"the plugin {plugin.path} is for GPUs, so it cannot serve the cpu backend.", remedy)
    if not plugin.is_for_gpus and backend != "cpu":
        remedy = f"Build one: xla-bench configure --backend={backend.upper()}, then xla-bench build --plugin"
        raise Failure("setup", f"the plugin {plugin.path} is for CPUs, so it cannot serve {backend}.", remedy)
    try:
        xla.register_plugin(plugin.path, backend, cpu_devices)
    except RuntimeError as error:
        raise cannot_start(plugin, xla_reason(error)) from None


def cannot_start(plugin: Plugin, reason: str) -> Failure:
    remedy = "Check the driver (xla-bench doctor), or try a jax release of the plugin's age: --jax=VERSION"
    return Failure("setup", f"jax cannot use the plugin {plugin.path}: {reason}", remedy)


def _use_cuda_tools_in(runfiles: Path) -> None:
    """XLA looks for them in the runfiles of the program, which here is Python."""
    for ptxas in runfiles.glob("*/bin/ptxas"):
        os.environ["PATH"] = os.pathsep.join([str(ptxas.parent), *os.get_exec_path()])
    for libdevice in runfiles.glob("*/nvvm/libdevice"):
        os.environ["CUDA_HOME"] = str(libdevice.parents[1])
