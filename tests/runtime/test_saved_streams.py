"""A saved stream replays to the same values, findings and time, and a damaged one is refused."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from command_line import run_npusim
from mutation.subjects import SUBJECTS
from twins import ALL, TYPES, E, gm, kernel, load, noise, order, store, ub, zeros

import npusim
from npusim import asc
from npusim.asc.adv import Matmul, MatmulType, TCubeTiling
from npusim.runtime import transfers

pytestmark = pytest.mark.usefixtures("empty_folder")
SAMPLE = Path(__file__).parents[1] / "samples" / "0.2.0" / "double.stream"


def saved(launch, **options):
    """The Run of the last launch that this makes."""
    with npusim.Device(streams="streams", **{"keep_going": True} | options) as device:
        try:
            launch()
        except npusim.KernelError:
            pass
    return device.runs[-1]


def replayed(path, **options):
    with npusim.Device(keep_going=True):
        return npusim.run_stream(path, **options)


def assert_same(run, **tensors):
    again = replayed(run.stream_file)
    assert again.to_json() == run.to_json()
    assert {name: again.tensors[name].tobytes() for name in tensors} == {n: t.tobytes() for n, t in tensors.items()}
    return again


def edited(path, change):
    """A copy with sound checksums, after `change(manifest, arrays)`."""
    with np.load(path) as archive:
        arrays = dict(archive)
    manifest = json.loads(arrays.pop("manifest").tobytes())
    change(manifest, arrays)
    with open("edited.stream", "wb") as file:
        np.savez(file, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays)
    return "edited.stream"


@kernel
def double(x, z, fault: asc.ConstExpr[str] = ""):
    tile, other = ub(0, 64), ub(256, 64)
    start = asc.get_block_idx() * 64
    if fault == "race":
        asc.data_copy(tile, gm(x)[start:], 64)
    elif fault != "undefined":
        load(tile, gm(x)[start + 96 * (fault == "global-overrun") :], 64)
    asc.add(other[int(fault == "alignment") :], tile, tile, 72 if fault == "local-overrun" else 64)
    if fault == "event":
        asc.wait_flag(E.V_S, 0)
    if fault == "capacity":
        ub(0, 1 << 20)
    if fault == "leftover-mode":
        asc.set_mask_count()
    if fault == "scalar-cache":
        gm(z).set_value(start, 1.0)
    store(gm(z)[start * (fault != "cross-core-race") :], other, 32 if fault == "unwritten-output" else 64)


def test_attention():
    outputs = []
    again = assert_same(saved(lambda: outputs.append(SUBJECTS["causal attention"]())))
    assert outputs[0].tobytes() in [tensor.tobytes() for tensor in again.tensors.values()]
    assert again.time_us > 0 and again.instructions["M"] > 0


@asc.jit
def multiply(a, b, c, workspace, tiling):
    pipe = asc.TPipe()
    matmul = Matmul(
        MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, a.dtype),
        MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, b.dtype),
        MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, c.dtype),
    )
    asc.adv.register_matmul(pipe, workspace, matmul, tiling)
    if asc.get_block_idx() == 0:
        matmul.set_tensor_a(gm(a))
        matmul.set_tensor_b(gm(b))
        matmul.iterate_all(gm(c))
        matmul.end()


def test_a_matmul():
    a, c = np.arange(64 * 64).reshape(64, 64).astype(np.float16) % 5, np.zeros((64, 64), np.float32)
    sizes = dict.fromkeys(("m", "n", "k_a", "k_b", "single_core_m", "single_core_n", "single_core_k"), 64)
    tiling = TCubeTiling(**sizes, base_m=32, base_n=32, base_k=32, depth_a1=1, depth_b1=1, step_m=1, step_n=1)
    workspace = npusim.placeholder(16 << 20, np.uint8)
    run = saved(lambda: multiply[1](a, a.copy(), c, workspace, tiling), ignore="portability")
    again = assert_same(run, c=a.astype(np.float32) @ a.astype(np.float32))
    assert not run.errors and "workspace" not in again.tensors and run.stream_file.stat().st_size < 1 << 20


@asc.jit(auto_sync=False, kernel_type=TYPES.MIX_AIV_1_0)
def hand_over(x, shared, flag, z, early: asc.ConstExpr[bool]):
    tile, word = ub(0, 64), gm(flag)
    if asc.get_block_idx() == 1:
        load(tile, gm(x), 64)
        store(gm(shared), tile, 64)
        if not early:
            asc.pipe_barrier(ALL)
        word.set_value(0, 1)
        asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, word)
    else:
        while word.get_value(0) == 0:
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, word)
        load(tile, gm(shared), 64)
        store(gm(z), tile, 64)


@pytest.mark.parametrize("early", [False, True])
def test_polling(early):
    x, z = noise(64), zeros(64)
    run = saved(lambda: hand_over[2](x, zeros(64), zeros(16, np.int32), z, early), ignore="portability")
    assert [finding.kind for finding in assert_same(run, z=z).errors] == ["cross-core-race"] * early
    assert early or (z == x).all()


@pytest.mark.parametrize("keep_going", [False, True])
@pytest.mark.parametrize(
    "kind",
    "race cross-core-race undefined global-overrun local-overrun alignment event capacity leftover-mode scalar-cache "
    "unwritten-output".split(),
)
def test_a_fault(kind, keep_going):
    x, z = noise(128), zeros(128)
    run = saved(lambda: double[2](x, npusim.output(z), kind), keep_going=keep_going)
    assert kind in {finding.kind for finding in assert_same(run, z=z).errors}
    with pytest.raises(npusim.KernelError, match=kind):
        npusim.run_stream(run.stream_file)


def test_faults_of_the_arguments():
    x = noise(256)
    for arguments in ((x[::2], zeros(128)), (zeros(128), x[::2])):
        assert "not contiguous" in str(assert_same(saved(lambda a=arguments: double[2](*a))).errors[0])


@kernel
def forward(first, second):
    load(tile := ub(0, 64), gm(second), 64)
    store(gm(first), tile, 64)


def test_a_store_that_the_copy_back_loses():
    x = noise(128)
    assert "is lost" in str(assert_same(saved(lambda: forward[1](x[:64], x[32:96]))).errors[0])


def test_bytes_that_were_undefined_at_the_start():
    def launch():
        memory = npusim.runtime.current_device().memory
        address = memory.allocate(512).address
        transfers.copy(memory.bytes_at(address, 256), np.zeros(256, np.uint8))
        double[2](memory.bytes_at(address, 512).view(np.float32), zeros(128))

    assert "z[64:128]" in str(assert_same(saved(launch)).errors[0])


@kernel
def failing(x):
    load(ub(0, 64), gm(x), 64)
    order(E.V_S)
    raise KeyError("no such tile")


def test_a_launch_that_an_exception_ended():
    with npusim.Device(streams="streams", ignore="portability") as device, pytest.raises(KeyError):
        failing[1](noise(64))
    assert "no such tile" in str(assert_same(device.runs[0]).verdict)


@pytest.mark.parametrize("options", [{"check": False}, {"values": False}, {"ignore": "race"}])
def test_what_was_not_checked_does_not_pass(options):
    run = saved(lambda: double[2](noise(128), zeros(128)), **options)
    assert assert_same(run).verdict.outcome == "not checked"


def test_another_chips_time():
    x = noise(128)
    own, other = (saved(lambda: double[2](x, zeros(128)), chip=chip) for chip in ("910B1", "910B4"))
    assert replayed(own.stream_file, chip="910B4").time_us == other.time_us != own.time_us
    Path("small.toml").write_text('extends = "910B1"\nmemory.UB = 256')
    with pytest.raises(npusim.InputError, match="512 B of UB, and small has 256 B"):
        replayed(own.stream_file, chip="small.toml")


@asc.jit(kernel_type=TYPES.MIX_AIV_1_0)
def meet():
    asc.sync_all()


def test_a_chip_with_too_few_cores_is_refused():
    with pytest.raises(npusim.InputError, match="48 blocks wait for each other, and Ascend910B4 runs 40"):
        replayed(saved(meet[48]).stream_file, chip="910B4")


def test_no_file_is_replaced_and_none_is_written_unasked():
    assert double[2](noise(128), zeros(128)).stream_file is None
    names = [saved(lambda: double[2](noise(128), zeros(128))).stream_file.name for _ in range(2)]
    assert names == ["0000-double.stream", "0001-double.stream"]
    with pytest.raises(npusim.InputError, match="cannot save streams"):
        npusim.Device(streams=f"streams/{names[0]}")


def test_the_command(capsys):
    run = saved(lambda: double[2](noise(128), zeros(128), "race"))
    printed = run_npusim(capsys, "run --json out.json streams/0000-double.stream", 1)
    assert str(run.errors[0]) in printed
    assert json.loads(Path("out.json").read_text())["launches"][0]["time_us"] == run.time_us
    Path("text.stream").write_text("words")
    assert "no saved stream" in run_npusim(capsys, "run text.stream", 2)


def test_the_sample_opens():
    run = replayed(SAMPLE)
    assert run.tensors["z"].tolist() == list(range(0, 256, 2)) and run.time_us > 0
    assert [(finding.kind, finding.source) for finding in run.errors] == [("leftover-mode", "asc.set_mask_count()")]


def test_the_numbers_in_a_file_are_its_own():
    def reverse(manifest, arrays):
        names = manifest["names"]
        arrays["order"] = len(names["op"]) - 1 - arrays["order"]
        columns = {"function": "function", "pipe": "pipe", "peer": "pipe", "dtype": "type", "src_dtype": "type"}
        for table in arrays.values():
            for column in columns.keys() & (table.dtype.names or ()):
                table[column] = len(names[columns[column]]) - 1 - table[column]
        for each in names.values():
            each.reverse()

    again = replayed(edited(SAMPLE, reverse))
    assert again.to_json() == replayed(SAMPLE).to_json() and again.tensors["z"][-1] == 254


def setting(*path):
    *path, key, value = path

    def change(manifest, arrays):
        part = manifest | arrays if path else manifest
        for step in path:
            part = part[step]
        part[key] = value

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (setting("schema", 2), "upgrade npusim"),
        (setting("blocks", "2"), "manifest.blocks is no valid int"),
        (setting("blocks", 1 << 40), "1 to 65,535 blocks"),
        (setting("language", "../words/sync"), "no language"),
        (setting("events", []), "core is not running"),
        (setting("figures", "memory", "UB", 1 << 40), "memory.UB"),
        (setting("arguments", 0, "dtype", "O"), "cannot take"),
        (setting("arguments", 0, "start", -64), "does not fit"),
        (setting("allocations", 0, "size", 1 << 30), "values/0"),
        (setting("buffers", 0, "end", 1 << 20), "outside its memory"),
        (setting("buffers", 2, "allocation", 0), "outside its memory"),
        (setting("views", 0, "buffer", 99), "a buffer"),
        (setting("names", "op", 0, "TELEPORT"), "no Op 'TELEPORT'"),
        (setting("records/COPY", "site", -1), "a site"),
        (setting("records/COPY", "core", 2), "a core"),
        (setting("records/COPY", "dst_view", 1), "cannot reach"),
        (setting("records/VECTOR", "origin", 1 << 20), "later record"),
        (lambda manifest, arrays: arrays.update(order=np.array([print])), "damaged"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(change, message):
    with pytest.raises(npusim.InputError, match=f"cannot replay edited.stream: .*{message}"):
        replayed(edited(SAMPLE, change))


def test_damaged_bytes_are_refused_or_harmless():
    whole, draw, refused = SAMPLE.read_bytes(), random.Random(0), 0
    expected = replayed(SAMPLE)
    for turn in range(100):
        at = draw.randrange(len(whole))
        Path("damaged.stream").write_bytes(whole[:at] + (bytes([whole[at] ^ 16]) + whole[at + 1 :]) * (turn % 4 > 0))
        try:
            run = replayed("damaged.stream")
            assert run.to_json() == expected.to_json() and (run.tensors["z"] == expected.tensors["z"]).all()
        except npusim.InputError:
            refused += 1
    assert refused > 80


def scramble(draw, manifest, arrays):
    """One number of a table or a record. The kinds of record stay, so that nothing new is compiled."""
    value = draw.choice([-1, 0, 1, 2, 3, 7, 32, 255, 4096, 1 << 30, 1 << 50, -(1 << 50)])
    if draw.random() < 0.5:
        row = draw.choice(manifest[draw.choice(["buffers", "views", "events", "arguments", "allocations"])])
        row[draw.choice([key for key in row if type(row[key]) is int])] = value
        return
    table = draw.choice([table for table in arrays.values() if table.dtype.names])
    name = draw.choice([n for n in table.dtype.names if n not in ("function", "mode", "dtype", "src_dtype", "repeats")])
    table[name][draw.randrange(len(table))] = np.int64(value).astype(table.dtype[name])


def test_no_numbers_crash_a_replay():
    polling = saved(lambda: hand_over[2](noise(64), zeros(64), zeros(16, np.int32), zeros(64), False))
    draw, outcomes = random.Random(0), []
    for path in [SAMPLE, polling.stream_file, saved(SUBJECTS["causal attention"]).stream_file] * 50:
        try:
            run = replayed(edited(path, lambda manifest, arrays: scramble(draw, manifest, arrays)))
            outcomes.append(run.to_json()["verdict"]["outcome"])
        except npusim.InputError:
            outcomes.append("refused")
    assert min(map(outcomes.count, ("refused", "failed", "passed"))) > 5
