import pytest

from xla_bench.programs.selection import select_programs
from xla_bench.programs.sizes import FolderProgram
from xla_bench.system.errors import InputError

# Each has its elements and its instructions.
MODULES = {"add": (100_000, 1), "tiny": (1, 1), "init": (1_000, 300), "step": (50_000, 200), "huge": (10**7, 1)}
LARGEST_FIRST = ["huge", "step", "init", "add", "tiny"]


def hlo(elements, count):
    body = "".join(f"  x{at + 1} = f32[{elements}] sine(x{at})\n" for at in range(count))
    start = f"HloModule m\nENTRY main {{\n  x0 = f32[{elements}] parameter(0)\n"
    return f"{start}{body}  ROOT y = f32[{elements}] copy(x{count})\n}}\n"


def stablehlo(elements, count):
    shape = f"tensor<{elements}xf32>"
    body = "".join(f"  %{at + 1} = stablehlo.sine %{at} : {shape}\n" for at in range(count + 2))
    return f"func.func @main(%0: {shape}) -> {shape} {{\n{body}  return %{count} : {shape}\n}}\n"


def filled(folder, pattern="module_{:04}.{}.before_optimizations.txt", text=hlo):
    for number, (name, size) in enumerate(MODULES.items()):
        (folder / pattern.format(number, name)).write_text(text(*size))
    return str(folder)


def foldable(programs):
    return [each.name for each in programs if isinstance(each, FolderProgram) and each.foldable]


@pytest.mark.parametrize("form", [(), ("jax_ir{:04}_{}.mlir", stablehlo)])
def test_a_dump_goes_largest_first_and_its_small_modules_may_be_folded(tmp_path, form):
    programs = select_programs([filled(tmp_path, *form)])
    assert [each.name for each in programs] == LARGEST_FIRST and foldable(programs) == LARGEST_FIRST[1:]


def test_files_that_are_named_keep_their_order_and_their_own_process(tmp_path):
    filled(tmp_path)
    programs = select_programs(sorted(map(str, tmp_path.iterdir())))
    assert [each.name for each in programs] == list(MODULES)
    assert not any(isinstance(each, FolderProgram) for each in programs)


def test_a_folder_of_ones_own_modules_is_not_folded(tmp_path):
    programs = select_programs([filled(tmp_path, "{1}.hlo")])
    assert [each.name for each in programs] == LARGEST_FIRST and not foldable(programs)


def test_what_is_asked_for_is_not_folded(tmp_path):
    dump = filled(tmp_path)
    assert not foldable(select_programs([dump], all_modules=True))
    programs = select_programs([dump], ["TINY", "i*t"])
    assert [each.name for each in programs] == ["init", "tiny"] and not foldable(programs)


def test_a_filter_that_matches_nothing_lists_the_names(tmp_path):
    with pytest.raises(InputError, match=r"(?s)--filter=train.*huge, step"):
        select_programs([filled(tmp_path)], ["train"])
