"""A miniature XLA: its target and config names, and a runner that is laid out as the real one is.

The runner is a C++ program that needs a shared library from Bazel's output and `ptxas` from its runfiles.
It then becomes the stand-in runner. With `--describe` it only says what it was built from.
The plugin needs that shared library too, and hands over to the real plugin that $MINIATURE_PLUGIN names.
"""

import shutil
import subprocess
import sys
from pathlib import Path

PACKAGE = "xla/tools/multihost_hlo_runner"
STAND_IN = Path(__file__).parent.parent / "engines" / "hlo_runner" / "stand_in"

BAZELRC = """\
common --noenable_workspace --spawn_strategy=standalone
common:clang_local --define=compiler=local
common:cuda_version --repo_env=HERMETIC_CUDA_VERSION="13.2.0"
common:cuda --define=platform=cuda
common:cuda --config=cuda_version
common:cuda_nvcc --config=cuda
common:cuda_nvcc_clang_local --config=cuda_nvcc --config=clang_local
common:cuda_clang --config=cuda
common:cuda_clang --repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES="sm_75,compute_120"
common:cuda_clang_local --config=cuda_clang --config=clang_local
common:rocm --define=platform=rocm --repo_env=TF_ROCM_AMDGPU_TARGETS="gfx908,gfx1030"
common:nonccl --define=no_nccl_support=true
import %workspace%/warnings.bazelrc
build --config=warnings
try-import %workspace%/.bazelrc.user
try-import %workspace%/xla_configure.bazelrc
"""

_NATIVE_BUILD = """\
genrule(name = "ptxas_rule", outs = ["ptxas"], cmd = "echo ptxas > $@")
genrule(name = "prepare", srcs = ["prepare.sh"], outs = ["prepared"], cmd = "sh $< && touch $@")
cc_binary(name = "libcudart.so", srcs = ["cudart.cc"], linkshared = True)
cc_import(name = "cudart", shared_library = ":libcudart.so", visibility = ["//visibility:public"])
exports_files(["note.h"])
cc_binary(
    name = "hlo_runner_main",
    testonly = True,
    srcs = ["hlo_runner_main.cc", "note.h"],
    data = ["prepared", "ptxas"] + glob(["stand_in/*.py"]),
    tags = ["no_mac"],
    deps = [":cudart"],
)
"""

_MAIN = """\
#include <cstdio>
#include <string>
#include <unistd.h>
#include <vector>
#include "note.h"
const char* CudaRuntime();
int main(int argc, char** argv) {
  char self[4096] = {};
  if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) return 1;
  std::string files = std::string(self) + ".runfiles/_main/PACKAGE/";
  if (access((files + "ptxas").c_str(), R_OK)) return fputs("Couldn't find a suitable version of ptxas", stderr), 1;
  if (argc == 2 && std::string(argv[1]) == "--describe") return printf("%s %s", NOTE, CudaRuntime()), 0;
  std::string script = files + "stand_in/main.py";
  std::vector<char*> words = {(char*)"PYTHON", (char*)script.c_str()};
  words.insert(words.end(), argv + 1, argv + argc + 1);
  return execv(words[0], words.data());
}
"""

_PLUGIN_BUILD = f"""\
cc_binary(
    name = "pjrt_c_api_cpu_plugin.so",
    srcs = ["plugin.cc", "//{PACKAGE}:note.h"],
    linkopts = ["-ldl"],
    linkshared = True,
    deps = ["//{PACKAGE}:cudart"],
)
"""

_PLUGIN = f"""\
#include <cstdlib>
#include <dlfcn.h>
#include <string>
#include "{PACKAGE}/note.h"
const char* CudaRuntime();
extern "C" void* GetPjrtApi() {{
  void* real = CudaRuntime() ? dlopen(getenv("MINIATURE_PLUGIN"), RTLD_NOW) : nullptr;
  return real ? ((void* (*)())dlsym(real, "GetPjrtApi"))() : nullptr;
}}
"""

# Bazel 9 has no C++ rules of its own. This runner says what the configuration came to, as Bazel understood it.
_RULES = """\
def _variables(ctx):
    ctx.file("BUILD")
    ctx.file("variables.bzl", "VARIABLES = %r" % {name: ctx.getenv(name) for name in ctx.attr.names})

variables = repository_rule(_variables, attrs = {"names": attr.string_list()})

def _runner(ctx):
    script = ctx.actions.declare_file(ctx.label.name)
    facts = json.encode(ctx.attr.variables | ctx.var | ctx.configuration.default_shell_env)
    ctx.actions.write(script, "#!/bin/sh\\ncat <<'END'\\n%s\\nEND\\n" % facts, is_executable = True)
    return DefaultInfo(executable = script)

setting = rule(lambda ctx: [], build_setting = config.string(flag = True))
runner = rule(_runner, attrs = {"variables": attr.string_dict()}, executable = True)
"""
_VARIABLES = ["HERMETIC_CUDA_COMPUTE_CAPABILITIES", "HERMETIC_CUDA_VERSION", "TF_ROCM_AMDGPU_TARGETS", "ROCM_PATH"]


def create(folder, bazel_version="7.7.1"):
    """A git repository with one commit."""
    files = {
        ".bazelversion": f"{bazel_version}\n",
        ".bazelrc": BAZELRC,
        "warnings.bazelrc": "build:warnings --copt=-Wall --copt=-Werror\n",
        ".gitignore": "bazel-*\nMODULE.bazel.lock\nxla_configure.bazelrc\n",
        "WORKSPACE": 'workspace(name = "xla")\n',
        "MODULE.bazel": 'module(name = "xla")\n',
        "BUILD": "",
        "third_party/gpus/rocm/rocm_redist.bzl": (
            'rocm_redist = {\n    "rocm_7.13.0_gfx94X": struct(),\n    "rocm_7.13.0_gfx90a": struct(),\n}\n'
        ),
    }
    if bazel_version.startswith("7."):
        files |= {
            f"{PACKAGE}/BUILD": _NATIVE_BUILD,
            f"{PACKAGE}/hlo_runner_main.cc": _MAIN.replace("PACKAGE", PACKAGE).replace("PYTHON", sys.executable),
            f"{PACKAGE}/cudart.cc": 'const char* CudaRuntime() { return "cudart"; }\n',
            f"{PACKAGE}/note.h": '#define NOTE "first"\n',
            f"{PACKAGE}/prepare.sh": "true\n",
            "xla/pjrt/c/BUILD": _PLUGIN_BUILD,
            "xla/pjrt/c/plugin.cc": _PLUGIN,
        }
    else:
        files["rules.bzl"] = _RULES
        # Bazel 9 leaves this flag to rules_python, which is out of reach offline.
        files[".bazelrc"] = f"common --flag_alias=python_path=//:python_path\n{BAZELRC}"
        files["BUILD"] = 'load("//:rules.bzl", "setting")\nsetting(name = "python_path", build_setting_default = "")\n'
        files["MODULE.bazel"] += (
            f'use_repo_rule("//:rules.bzl", "variables")(name = "variables", names = {_VARIABLES})\n'
        )
        files[f"{PACKAGE}/BUILD"] = (
            'load("//:rules.bzl", "runner")\nload("@variables//:variables.bzl", "VARIABLES")\n'
            'runner(name = "hlo_runner_main", variables = {k: v for k, v in VARIABLES.items() if v})\n'
        )
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    shutil.copytree(STAND_IN, folder / PACKAGE / "stand_in", ignore=shutil.ignore_patterns("__pycache__"))
    git(folder, "init", "--quiet", "--initial-branch=main")
    commit(folder, "Start")
    return folder


def set_note(folder, note, more=""):
    (folder / PACKAGE / "note.h").write_text(f'#define NOTE "{note}"\n{more}')


def commit(folder, subject):
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "-m", subject)
    return git(folder, "rev-parse", "HEAD")


def git(folder, *words):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", "-C", folder, *settings, *words], check=True, capture_output=True, text=True)
    return done.stdout.strip()


def describe(runner):
    return subprocess.run([str(runner).strip(), "--describe"], check=True, capture_output=True, text=True).stdout
