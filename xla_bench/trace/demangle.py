"""C++ kernel names as their authors wrote them, from the demangler of the C++ runtime that jaxlib needs too."""

import ctypes
import functools
import sys


def demangled(kernel: str) -> str:
    """Any name that is not a mangled one comes back as it is."""
    if not kernel.startswith("_Z") or "\0" in kernel or not (runtime := _cxx_runtime()):
        return kernel
    demangle = runtime["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    # ROCm names a kernel by its descriptor, which ends in ".kd".
    if not (text := demangle(kernel.removesuffix(".kd").encode(), None, None, None)):
        return kernel
    name = ctypes.string_at(text).decode(errors="replace")
    ctypes.CDLL(None).free(ctypes.c_void_p(text))
    return name.removeprefix("void ")


@functools.cache
def _cxx_runtime() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libc++.dylib" if sys.platform == "darwin" else "libstdc++.so.6")
    except OSError:
        return None
