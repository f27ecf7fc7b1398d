from hypothesis import given, settings
from hypothesis import strategies as st

from xla_bench.toolchain import bazelrc


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text(st.sampled_from("ab \"'\\#=é-$"), max_size=8), max_size=4))
def test_any_words_survive_being_written_and_read(words):
    assert bazelrc.parse(bazelrc.format_line("build", *words) + "\n") == [bazelrc.RcLine("build", "", tuple(words))]


def test_comments_continuations_and_windows_line_ends_are_understood():
    text = "# note\r\nbuild:a --x='1 2' \\\r\n  --y # why\r\n\r\n"
    assert bazelrc.parse(text) == [bazelrc.RcLine("build", "a", ("--x=1 2", "--y"))]


def test_a_config_expands_where_it_stands_with_common_before_build():
    text = "build:a --v=1\ncommon:a --v=2\ncommon:b --config a --v=3\nbuild --v=0 --config b\n"
    assert bazelrc.values_of(bazelrc.build_flags(bazelrc.parse(text)), "--v") == ["0", "2", "1", "3"]


def test_circles_and_repeats_end_at_once(tmp_path):
    doubling = "".join(f"build:c{n} --config=c{n + 1} --config=c{n + 1}\n" for n in range(100))
    (tmp_path / "rc").write_text(f"import %workspace%/rc\n{doubling}build:c100 --config=c0 --end\nbuild --config=c0")
    assert "--end" in bazelrc.build_flags(bazelrc.read(tmp_path / "rc", tmp_path))
