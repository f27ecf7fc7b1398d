"""Starts the worker. It loads xla_bench by location, so that the interpreter sees its own packages and not ours."""

import sys

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]

    import gc
    import importlib.util
    from pathlib import Path

    gc.disable()  # until jax is imported, which makes many objects and hardly any garbage
    spec = importlib.util.spec_from_file_location("xla_bench", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)

    from xla_bench.worker.server import serve

    serve(forking="--fork" in sys.argv)
