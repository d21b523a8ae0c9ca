"""A launch follows the code that pyasc translates, as the program has it now, and nothing that an earlier one left."""

import dataclasses
import enum
import importlib.util
import linecache
import textwrap

import numpy as np
import pytest

import npusim
from npusim import asc

PROGRAM = """\
import enum
from npusim import asc
Mode, LIMIT = enum.Enum("Mode", "ON OFF"), 0
@asc.jit
def spare():
    asc.LocalTensorAuto(asc.float32, 8)
@asc.jit
def nothing():
    pass
def is_on(flags):
    for flag in flags:
        return flag
@asc.jit
def kernel(z: asc.GlobalAddress, n: int, c: asc.ConstExpr):
    z_gm, pipe, queue = asc.GlobalTensor(), asc.TPipe(), asc.TQue(asc.TPosition.VECOUT, 1)
    z_gm.set_global_buffer(z)
    pipe.init_buffer(queue, 1, 32)
{body}
    tile = queue.alloc_tensor(asc.float32)
    asc.duplicate(tile, 1.0, 8)
    asc.data_copy(z_gm, tile, 8)
    queue.free_tensor(tile)
"""


def imported(path, source):
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def with_body(folder, body):
    return imported(folder / "program.py", PROGRAM.format(body=textwrap.indent(body, "    ")))


def errors(module, c, **options):
    """The kernel has a race unless pyasc inserts flags."""
    with npusim.Device(keep_going=True):
        return [error.kind for error in module.kernel[1](np.zeros(8, np.float32), 0, c, **options).errors]


@pytest.mark.parametrize(
    "body",
    [
        "if c == 1:\n    if n > 0:\n        spare()",
        "if not c == 0:\n    if n > 0:\n        spare()",
        "if c in (1, 2):\n    for i in range(n):\n        spare()",
        "if c > 0 and c < 5:\n    spare()",
        "if min(c, 1):\n    spare()",
        "if (Mode.OFF, Mode.ON)[c] == Mode.ON:\n    spare()",
        "(nothing, spare)[c]()",
        "for i in asc.static_range(20):\n    if i * c == 19:\n        spare()",
    ],
)
def test_flags_are_inserted_only_for_a_call_that_is_translated(tmp_path, body):
    module = with_body(tmp_path, body)
    assert [errors(module, c) for c in (0, 1, 0)] == [["race"], [], ["race"]]


def test_a_call_that_cannot_be_foreseen_must_be_made_or_settled_by_the_author(tmp_path):
    module = with_body(tmp_path, "if is_on([c]):\n    spare()")
    assert errors(module, 1) == []
    assert errors(module, 0) == ["portability"]
    assert errors(module, 0, insert_sync=False) == ["race"]


@pytest.mark.parametrize(("given", "cores"), [(False, 2), (True, 6)])
def test_only_a_translated_matmul_makes_a_kernel_mixed(given, cores):
    @asc.jit
    def kernel(workspace, n: int, multiplies: asc.ConstExpr[bool]):
        if multiplies:
            if n > 0:
                kind = asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float32)
                asc.adv.register_matmul(asc.TPipe(), workspace, asc.adv.Matmul(kind, kind, kind))

    assert len(kernel[2](np.zeros(8, np.uint8), 0, given)._stream.cores) == cores


def test_a_changed_global_helper_or_constant_is_seen(tmp_path):
    module = with_body(tmp_path, "if LIMIT + c.level > 0:\n    if n > 0:\n        spare()")
    settings = dataclasses.make_dataclass("Settings", ["level"], repr=False)(0)
    assert errors(module, settings) == ["race"]
    settings.level = 1
    assert errors(module, settings) == []
    module.LIMIT = -1
    assert errors(module, settings) == ["race"]
    module.LIMIT, module.spare = 0, module.nothing
    assert errors(module, settings) == ["race"]


Side, BOUND = enum.Enum("Side", "LEFT RIGHT"), 7


@asc.jit
def look(seen: asc.ConstExpr, side: asc.ConstExpr, n: int):
    seen += [side is Side.LEFT, bool(n < BOUND)]


def test_a_helper_is_compiled_again_when_its_globals_change(monkeypatch):
    @asc.jit
    def kernel(seen: asc.ConstExpr, side: asc.ConstExpr, n: int):
        assert side  # pytest rewrites this, which is no edit
        look(seen, side, n)

    with npusim.Device(keep_going=True):
        kernel[1](before := [], Side.LEFT, 5)
        monkeypatch.setitem(globals(), "Side", enum.Enum("Side", "LEFT RIGHT"))
        monkeypatch.setitem(globals(), "BOUND", 1 << 32)  # 0, as an int32
        kernel[1](after := [], Side.LEFT, 5)
    assert (before, after) == ([True, True], [True, False])


@pytest.mark.parametrize("odd", [8.0, np.float32(8)])
def test_a_call_is_judged_alike_after_an_equal_one(odd):
    @asc.jit
    def kernel(counts: asc.ConstExpr):
        for turn in asc.static_range(2):
            asc.duplicate(asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 8), 0.0, counts[turn])

    with npusim.Device(keep_going=True):
        alone, after = ([error.kind for error in kernel[1](counts).errors] for counts in ((odd, odd), (8, odd)))
    assert alone == after


FACTORY = """\
from npusim import asc
def make():
    @asc.jit
    def kernel(seen: asc.ConstExpr):
        seen.append(2 + 0 * len(seen))
    return kernel
"""


@pytest.mark.parametrize(
    ("old", "new"), [("2 + 0", "3 + 0"), ("2 + 0", "2 - 0"), ("def make", "\ndef make"), (":", "")]
)
def test_the_text_of_an_edited_file_does_not_run(tmp_path, old, new):
    module = imported(tmp_path / "factory.py", FACTORY)
    early, seen = module.make(), []
    (tmp_path / "factory.py").write_text(FACTORY.replace(old, new) + "# saved\n")
    with pytest.raises(npusim.InputError, match="has been edited since"):
        module.make()[1](seen)
    early[1](seen)
    assert seen == [2]


def test_a_comment_that_is_added_after_the_import_silences_nothing(tmp_path):
    module, path = with_body(tmp_path, "pass"), tmp_path / "program.py"
    path.write_text(path.read_text().replace("tile, 8)", "tile, 8)  # npusim: ignore[race]"))
    linecache.checkcache()
    assert errors(module, 0) == ["race"]


def test_a_step_that_turns_out_negative_is_an_error_unless_the_kernel_is_not_for_pyasc():
    @asc.jit
    def kernel(step: int):
        for _ in range(4, 2, step):
            pass

    @asc.jit  # npusim: ignore[portability]
    def exempt(step: int):
        for _ in range(4, 2, step):
            pass

    with npusim.Device(keep_going=True):
        outcomes = [each[1](step).verdict.outcome for each in (kernel, exempt) for step in (1, -1)]
    assert outcomes == ["passed", "failed", "passed", "not checked"]


def test_a_helper_that_calls_itself_in_many_places_is_walked_in_bounded_time():
    def spread(items):
        for item in items:  # of a length that the walk cannot know
            spread(item), spread(item), spread(item), spread(item), spread(item), spread(item), spread(item)

    @asc.jit
    def kernel(body: asc.ConstExpr):
        body(iter(()))

    assert kernel[1](spread).finished
