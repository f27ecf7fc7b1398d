load("//bazel:rules.bzl", "pytest_test")

FILES = glob(["**/test_*.py"])

# CI has run every test through tools/test, so in each Bazel mode it runs only these again.
QUICK = ["devices/test_limits.py"]

# These clone the repository and start Bazel on it, which runfiles are not enough for.
OUTSIDE_BAZEL = glob(
    ["front_doors/test_*.py"],
    allow_empty = True,
)

filegroup(
    name = "files",
    srcs = glob(
        ["**"],
        exclude = ["**/__pycache__/**"],
    ),
)

[
    pytest_test(
        name = file.removesuffix(".py"),
        size = "medium",
        timeout = "long",
        srcs = [file],
        data = [
            ":files",
            "//:project_files",
            "//bazel:files",
            "//hlo",
        ],
        tags = ["quick"] if file in QUICK else [],
    )
    for file in FILES
    if file not in OUTSIDE_BAZEL
]
