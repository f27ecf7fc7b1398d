import subprocess
import sys

import pytest

from tests.support import ROOT, cli_environment
from xla_bench import InputError
from xla_bench.cli.flagfile import expand_flagfiles
from xla_bench.cli.main import COMMANDS
from xla_bench.cli.parser import Parser, integer_from, one_of


def parse(*words):
    parser = Parser("test", None)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--num_repeats", type=integer_from(1))
    parser.add_argument("--backend", **one_of("cpu", "cuda"))
    parser.add_argument("--xla_flags")
    parser.add_boolean("--profile", default=True, help="")
    parser.collect_flags("bare", lambda word: word.startswith("--xla_"))
    return parser.parse(words)


def test_flags_and_files_mix_in_any_order_and_either_spelling():
    args = parse("a", "--num-repeats", "3", "-", "--backend=CUDA", "--xla_flags", "--xla_a=1", "--xla_b", "--", "--c")
    assert (args.files, args.num_repeats, args.backend) == (["a", "-", "--c"], 3, "cuda")
    assert (args.xla_flags, args.bare) == ("--xla_a=1", ["--xla_b"])


def test_a_boolean_takes_a_value_only_after_an_equals_sign():
    assert [parse(word).profile for word in ("--profile", "--profile=False", "--noprofile")] == [True, False, False]
    assert parse("--profile", "false").files == ["false"]


@pytest.mark.parametrize(
    ("word", "words"),
    [
        ("--num_rep=3", "did you mean --num_repeats"),
        ("--num_repeats=0", "1 or more"),
        ("--num_repeats", "needs a value"),
        ("--profile=maybe", "neither true nor false"),
    ],
)
def test_a_bad_flag_is_named(word, words):
    with pytest.raises(InputError, match=words):
        parse(word)


def test_a_flag_file_stands_where_it_is_named_and_cannot_loop(tmp_path):
    (tmp_path / "f").write_bytes(f"# note\r\n--a=1 2\r\n\r\n  // note\r\n  --flagfile={tmp_path}/g".encode("utf-16"))
    (tmp_path / "g").write_text("--b", "utf-8-sig")
    assert expand_flagfiles(["x", f"--flagfile={tmp_path}/f", "y"]) == ["x", "--a=1 2", "--b", "y"]
    (tmp_path / "f").write_text(f"--flagfile={tmp_path}/f")
    with pytest.raises(InputError, match="included twice"):
        expand_flagfiles(["--flagfile", str(tmp_path / "f")])


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_loads_nothing_heavy(command):
    words = [sys.executable, "-X", "importtime", "-m", "xla_bench", command, "--help"]
    done = subprocess.run(words, env=cli_environment(), capture_output=True, text=True, check=True)
    assert "Example" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"jax", "jaxlib", "numpy", "scipy", "rich", "jinja2", "absl"}


def test_configure_py_takes_a_flag_file_on_a_python_without_packages(tmp_path):
    (tmp_path / "f").write_text("# note\n--backend=cdua\n", "utf-16")
    words = [sys.executable, "-S", "-I", ROOT / "configure.py", "--flagfile", tmp_path / "f"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 2 and "Did you mean cuda?" in done.stderr
