"""The script that answers one question about a model: it takes one request and replies as a worker does."""

import sys

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]

    import importlib
    import importlib.util
    import json
    import traceback
    from pathlib import Path

    spec = importlib.util.spec_from_file_location("xla_bench_models", Path(__file__).with_name("__init__.py"))
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    request = json.loads(sys.stdin.readline())["arguments"]
    try:
        function = getattr(importlib.import_module(f"{spec.name}.{request['module']}"), request["function"])
        reply = {"value": function(**request["options"])}
    except Exception as error:
        traceback.print_exc()
        reply = {"failure": {"kind": "error", "cause": f"{type(error).__name__}: {error}"[:1000], "remedy": ""}}
    print(f"\n@xla-bench {json.dumps(reply)}", flush=True)
