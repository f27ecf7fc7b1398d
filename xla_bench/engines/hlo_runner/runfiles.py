"""The variables under which a runner or a plugin finds the files that Bazel put beside it."""

import os
from collections.abc import Mapping
from pathlib import Path


def with_own_runfiles(environment: Mapping[str, str], runner: Path) -> dict[str, str]:
    """A ROCm runner looks for ROCm relative to the folder that `bazel run` starts it in.

    Starting it there would move every relative path in the user's flags and launcher, so it is told the place instead.
    """
    # Under `bazel run` these point at our runfiles.
    variables = {name: value for name, value in environment.items() if "RUNFILES" not in name}
    runfiles = [Path(f"{path}.runfiles") for path in (runner.absolute(), runner.resolve())]
    patterns = ("*/external/*local_config_rocm/rocm/*/lib", "*local_config_rocm/rocm/*/lib")
    if libraries := next((found for folder in runfiles for each in patterns for found in folder.glob(each)), None):
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [variables.get("LD_LIBRARY_PATH"), str(libraries)]))
        if (libraries.parent / "amdgcn/bitcode").is_dir():
            variables.setdefault("ROCM_PATH", str(libraries.parent))
    return variables
