"""However a module was saved or wrapped, the same text reaches XLA."""

import codecs
import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.running import ADD, SUM
from xla_bench import InputError
from xla_bench.programs.loading import load_programs, programs_in
from xla_bench.system.files import read_input

HLO = ADD.replace("\nENTRY", SUM + "\nENTRY")
MLIR = """#loc1 = loc("x")
module @twice {
  func.func @main(%x: tensor<2xf32> loc(#loc1)) -> tensor<2xf32> {
    %0 = stablehlo.add %x, %x : tensor<2xf32> loc(#loc2)
    return %0 : tensor<2xf32>
  }
}
#loc2 = loc("add")
"""
LOG = "I0000 00:00:1700000000.123456   42 service.cc:145] "


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(True))


WRAPPINGS = [
    lambda text: text,
    lambda text: f"Here is the HloModule that is slow:\n\n```hlo\n{text}```\nAny idea why x = f(y) is {{slow}}?\n",
    lambda text: f"{LOG}XLA service started\nWARNING:root:no GPU\n{text}{LOG}done\nloss = 0.25\n",
    lambda text: f"// RUN: hlo-opt %s | FileCheck %s\n// CHECK: HloModule other, x=1\n{text}// CHECK: ROOT a = f32[]\n",
    prefixed(LOG),
    prefixed("2026-01-31 09:00:00.123456: I xla/service/dump.cc:100] "),
    prefixed("2026-01-31T09:00:00.1234567Z "),
    prefixed("> "),
    lambda text: "\n\n" + text.replace("\n", "  \n").replace("\n  ", "\n\xa0\xa0") + "\n\n",
]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([HLO, HLO.partition("\n\n")[2], MLIR]),
    st.sampled_from(WRAPPINGS),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(ENCODINGS),
)
def test_a_wrapped_module_is_the_clean_module(module, wrap, line_end, encoding):
    (program,) = programs_in(wrap(module).replace("\n", line_end).encode(encoding), "file", "m")
    assert program.data.decode() == module


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.one_of(st.binary(max_size=200), st.text("HloMdue ENTRY{}()=f32[]%\n,/`-", max_size=200).map(str.encode)))
def test_any_bytes_give_programs_or_an_input_error(data):
    try:
        assert programs_in(data, "file", "m")
    except InputError as error:
        assert "file" in str(error)


@pytest.mark.parametrize("damage", [lambda text: text[:-10], lambda text: text.replace("ENTRY main {", "ENTRY main")])
def test_a_damaged_entry_is_left_for_xla_to_report_and_not_dropped(damage):
    assert b"ENTRY" in programs_in(damage(HLO).encode(), "file", "m")[0].data


def test_a_log_line_inside_a_module_is_blanked():
    (program,) = programs_in(ADD.replace("  ROOT", f"{LOG}another thread\n  ROOT").encode(), "file", "m")
    assert program.data.decode() == ADD.replace("  ROOT", "\n  ROOT")


def test_several_modules_have_their_own_names_and_lines(tmp_path):
    text = f"{ADD}\n// -----\n\n{ADD.replace('double', 'other')}{ADD}// -----\n{MLIR}// -----\n// nothing\n"
    (tmp_path / "Cases.TXT.gz").write_bytes(gzip.compress(codecs.BOM_UTF8 + text.encode()))
    programs = load_programs([tmp_path / "Cases.TXT.gz"])
    assert [(each.name, each.first_line) for each in programs] == [
        ("Cases.double", 1),
        ("Cases.other", 10),
        ("Cases.double#2", 16),
        ("Cases.twice", 23),
    ]


def test_names_in_a_dump_do_not_depend_on_its_counters(tmp_path):
    def names(folder, counters):
        (tmp_path / folder).mkdir()
        for counter, size in zip(counters, (2, 3), strict=True):
            header = f"HloModule jit_f, entry_computation_layout={{(f32[{size}])->f32[{size}]}}"
            for stage in ("before_optimizations", "sm_9.0a_gpu_after_optimizations", "after_optimizations-report"):
                path = tmp_path / folder / f"module_{counter}.jit_f.{stage}.txt"
                path.write_text(ADD.replace("HloModule double", header))
        programs = load_programs([tmp_path / folder])
        assert all("before_optimizations" in each.origin for each in programs)
        return {each.name: each.sha256 for each in programs}

    first = names("a", ("0001", "0002"))
    assert len(first) == 2 and first == names("b", ("0070", "0003"))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is empty"),
        (b"just some words\n", "holds no module"),
        (b"<!DOCTYPE html><html>", "is a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (gzip.compress(HLO.encode())[:-12], "truncated gzip"),
        (b"\n\x10\x08\x01\x12\t/host:CPU\x1a\x01\x00", "is a profile"),
    ],
)
def test_a_file_that_is_no_module_is_named_for_what_it_is(xla_bench, tmp_path, data, words):
    (tmp_path / "m.hlo").write_bytes(data)
    error = xla_bench("run", "m.hlo", status=2).stderr
    assert "m.hlo" in error and words in error
    assert not (tmp_path / "xla-bench-out").exists()


def test_the_size_limit_holds_after_unzipping(tmp_path):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(bytes(1_000_000)))
    with pytest.raises(InputError, match=r"once unzipped, is larger than the limit of 10\.0 kB"):
        read_input(tmp_path / "bomb.gz", 10_000)


def pasted(name, callee=None):
    op = f"call(%p), to_apply=%{callee}" if callee else "exponential(%p)"
    return f"%{name} (p: f32[2]) -> f32[2] {{\n  %p = f32[2] parameter(0)\n  ROOT %r = f32[2] {op}\n}}\n"


def test_each_pasted_computation_that_no_other_calls_is_a_module_with_its_callees_first():
    text = f"Slow:\n{pasted('a', 'inner')}and then\n{pasted('inner')}\n{pasted('b')}{pasted('c', 'inner')}Why?\n"
    a, b, c = programs_in(text.encode(), "file", "m")
    assert [each.name for each in (a, b, c)] == ["m.a", "m.b", "m.c"]
    assert a.data.decode() == f"HloModule a\n{pasted('inner')}{pasted('a', 'inner')}"
    assert b.data.decode() == f"HloModule b\n{pasted('b')}"
    lines = c.data.decode().splitlines()
    assert text.splitlines()[c.first_line - 1 + len(lines) - 2] == lines[-2] and "%b " not in c.data.decode()


def test_no_pasted_computation_is_lost_to_its_namesake():
    (program,) = programs_in((pasted("a") * 2).encode(), "file", "m")
    assert program.data.count(b"%a (") == 2


def test_a_module_without_its_header_gets_one_if_xla_needs_it():
    (program,) = programs_in(f"{pasted('inner')}ENTRY {pasted('main', 'inner')}".encode(), "file", "m")
    assert program.data.startswith(b"HloModule module\n%inner") and program.first_line == 0
