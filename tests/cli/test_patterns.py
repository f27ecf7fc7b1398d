import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xla_bench.system.patterns import name_pattern

NAMES = ["fusion.12", "dot_general", "jit(f)/mlp/dot", "a[backend=cpu]", "ab[backend=tpu]"]


@pytest.mark.parametrize(
    ("text", "matching"),
    [
        ("DOT", ["dot_general", "jit(f)/mlp/dot"]),
        ("*general", ["dot_general"]),
        ("f*/dot", ["jit(f)/mlp/dot"]),
        ("=?pu", ["a[backend=cpu]", "ab[backend=tpu]"]),
        ("^dot|fusion", ["fusion.12", "dot_general"]),
        ("fusion.[0-9]", ["fusion.12"]),
        ("jit(f)", ["jit(f)/mlp/dot"]),
        ("jit(", ["jit(f)/mlp/dot"]),
        ("a[backend=cpu]", ["a[backend=cpu]"]),
    ],
)
def test_a_filter_is_text_wildcards_or_a_regular_expression(text, matching):
    assert [name for name in NAMES if name_pattern(text).search(name)] == matching


@settings(derandomize=True, deadline=None)
@given(st.text("ab.*?+|()[]^$\\-{}1", max_size=8))
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_every_name_matches_itself(name):
    assert name_pattern(name).search(name)
