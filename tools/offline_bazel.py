#!/usr/bin/env python3
"""Lets Bazel 7 or 9 work where the Bazel Central Registry is out of reach.

xla-bench depends on no Bazel module, but Bazel's own built-in tools do. This writes a local registry of
empty stubs for those modules, and prints the bazelrc lines that select it:

    tools/offline_bazel.py PATH/TO/bazel ~/.cache/bazel-stubs > .bazelrc.offline
"""

from __future__ import annotations

import argparse
import json
import re
import shlex
import zipfile
from pathlib import Path

_SH_BINARY = "def sh_binary(name, srcs = [], **kwargs):\n    native.filegroup(name = name, srcs = srcs)\n"
_NATIVE_RULE = "def {0}(**kwargs):\n    native.{0}(**kwargs)\n"
_HOST_PLATFORM = 'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")\n'


def offline_bazelrc(bazel: Path, folder: Path) -> str:
    """Writes the registry for this Bazel release into `folder`, and returns the bazelrc that uses it."""
    sources, registry = folder.resolve() / "sources", folder.resolve() / "registry"
    with zipfile.ZipFile(bazel) as archive:
        builtin = archive.read("embedded_tools/MODULE.bazel").decode()
        # The one module that is really needed ships inside Bazel.
        archive.extractall(sources, [name for name in archive.namelist() if name.startswith("platforms/")])
    modules = re.findall(r'bazel_dep\(name = "(.+?)", version = "(.+?)"', builtin)
    # Bazel 7's local_config_platform asks for a version of its own.
    modules.append(("platforms", "0.0.7"))

    files = {registry / "bazel_registry.json": "{}"}
    for name, version in modules:
        text = f'module(name = "{name}", version = "{version}")\n' + (_HOST_PLATFORM if name == "platforms" else "")
        entry = registry / "modules" / name / version
        files[sources / name / "MODULE.bazel"] = files[entry / "MODULE.bazel"] = text
        files[entry / "source.json"] = json.dumps({"type": "local_path", "path": str(sources / name)})
    if any(name == "rules_shell" for name, _ in modules):  # Bazel 9 loads it for every test
        files[sources / "rules_shell/shell/BUILD"] = ""
        files[sources / "rules_shell/shell/sh_binary.bzl"] = _SH_BINARY
    else:  # with these, Bazel 7 builds a native cc_binary
        files[sources / "rules_cc/cc/BUILD"] = ""
        files[sources / "rules_cc/cc/defs.bzl"] = "".join(
            map(_NATIVE_RULE.format, ("cc_toolchain", "cc_toolchain_suite"))
        )
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    flags = [f"--registry={registry.as_uri()}", "--lockfile_mode=off", "--repository_disable_download"]
    return "".join(f"common {shlex.quote(flag)}\n" for flag in flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bazel", type=Path, help="Bazel's own binary, not Bazelisk or a wrapper script")
    parser.add_argument("folder", type=Path, help="where to keep the stubs, one folder for each Bazel release")
    args = parser.parse_args()
    if not zipfile.is_zipfile(args.bazel):
        parser.error(f"{args.bazel} is not Bazel's own binary. Packages install that as bazel-real.")
    print(offline_bazelrc(args.bazel, args.folder), end="")


if __name__ == "__main__":
    main()
