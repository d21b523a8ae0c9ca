"""Order made by polling GM. Each kernel runs with either core as the writer, so with both schedules."""

import numpy as np
import pytest
from twins import ALL, FIXED, TYPES, assert_silent, f32, findings, gm, i32, ub, zeros

import npusim
from npusim import asc

vectors = asc.jit(auto_sync=False, kernel_type=TYPES.MIX_AIV_1_0)
either_writer = pytest.mark.parametrize("writer", [0, 1])
FORM = asc.ConstExpr[str]


def clean(word):
    asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, word)


def put(target, value, dtype=f32, count=128):
    """Starts a store, and does not wait for it."""
    tile = ub(0 if dtype is f32 else 512, count, dtype)
    asc.duplicate(tile, value, count)
    asc.set_flag(asc.HardEvent.V_MTE3, 0)
    asc.wait_flag(asc.HardEvent.V_MTE3, 0)
    asc.data_copy(target, tile, count)


def send(word, value, form="scalar"):
    if form == "scalar":
        word.set_value(0, value)
        clean(word)
        return
    if form == "atomic":
        asc.set_atomic_add(i32)
    put(word, value, i32, 8)
    asc.set_atomic_none()
    asc.pipe_barrier(ALL)


def fetch(words, count=8):
    tile = ub(1024, count, i32)
    asc.data_copy(tile, words, count)
    asc.pipe_barrier(ALL)
    return tile


def peek(word, form="scalar"):
    if form == "copy":
        return fetch(word).get_value(0)
    clean(word)
    return word.get_value(0)


def forward(target, source):
    tile = ub(8192, 128)
    asc.data_copy(tile, source, 128)
    asc.pipe_barrier(ALL)
    asc.data_copy(target, tile, 128)
    asc.pipe_barrier(ALL)


def words(count=16):
    return zeros(count, np.int32)


def errors(*arguments, cores=2):
    return {finding.kind for finding in findings(*arguments, cores=cores) if finding.severity == "error"}


@either_writer
@pytest.mark.parametrize("polls", ["scalar", "copy"])
@pytest.mark.parametrize("raises", ["scalar", "store", "atomic"])
def test_a_flag_orders_only_what_had_finished(raises, polls, writer):
    @vectors
    def k(flag, data, z, writer, raises: FORM, polls: FORM, waits: FIXED):
        if asc.get_block_idx() == writer:
            put(gm(data), 3.0)
            if waits:
                asc.pipe_barrier(ALL)
            send(gm(flag), 1, raises)
        else:
            while peek(gm(flag), polls) == 0:
                pass
            forward(gm(z), gm(data))

    z, flag = zeros(128), words()
    [race] = findings(k, words(), zeros(128), zeros(128), writer, raises, polls, False, cores=2)
    assert (race.kind, race.severity) == ("cross-core-race", "error")
    assert "raises the flag too early" in str(race)
    assert not findings(k, flag, zeros(128), z, writer, raises, polls, True, cores=2)
    assert (z == 3).all()
    assert flag[0] == 1


@either_writer
@pytest.mark.parametrize("polls", ["scalar", "copy"])
@pytest.mark.parametrize("reads", [1, 3, 200])
def test_reads_that_do_not_wait_stay_a_race(reads, polls, writer):
    @vectors
    def k(flag, writer, reads, polls: FORM):
        if asc.get_block_idx() == writer:
            send(gm(flag), 1)
        else:
            for _ in range(reads):
                peek(gm(flag), polls)

    assert "cross-core-race" in errors(k, words(), writer, reads, polls)


@either_writer
@pytest.mark.parametrize("form", ["read first", "for"])
def test_other_shapes_of_the_loop(form, writer):
    @vectors
    def k(flag, data, z, writer, form: FORM):
        word = gm(flag)
        if asc.get_block_idx() == writer:
            put(gm(data), 3.0)
            asc.pipe_barrier(ALL)
            send(word, 1)
            return
        if form == "for":
            for _ in range(100_000):
                if peek(word) == 1:
                    break
        else:
            value = word.get_value(0)
            while value == 0:
                clean(word)
                value = word.get_value(0)
        forward(gm(z), gm(data))

    assert not findings(k, words(), zeros(128), zeros(128), writer, form, cores=2)


@either_writer
def test_a_poll_does_not_excuse_an_earlier_read_of_its_word(writer):
    @vectors
    def k(flag, z, writer):
        if asc.get_block_idx() == writer:
            send(gm(flag), 1)
        else:
            send(gm(z), peek(gm(flag)))
            while peek(gm(flag)) == 0:
                pass

    assert errors(k, words(), words(), writer) == {"cross-core-race"}


@either_writer
@pytest.mark.parametrize("raises", ["scalar", "atomic"])
def test_a_counter_orders_no_more_than_was_waited_for(raises, writer):
    @vectors
    def k(flag, data, z, writer, raises: FORM, behind):
        for i in range(4):
            if asc.get_block_idx() == writer:
                put(gm(data)[128 * i :], 1.0 + i)
                asc.pipe_barrier(ALL)
                send(gm(flag), 1 if raises == "atomic" else i + 1, raises)
            else:
                while peek(gm(flag)) < i + 1 - behind * (i == 2):
                    pass
                forward(gm(z)[128 * i :], gm(data)[128 * i :])

    z = zeros(512)
    assert errors(k, words(), zeros(512), zeros(512), writer, raises, 1) == {"cross-core-race"}
    assert not findings(k, words(), zeros(512), z, writer, raises, 0, cores=2)
    assert z[::128].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("reader", [0, 3])
def test_a_count_that_other_cores_could_have_reached(reader):
    @vectors
    def k(count, data, z, reader, needed):
        me = asc.get_block_idx()
        if me != reader:
            put(gm(data)[128 * me :], 1.0)
            asc.pipe_barrier(ALL)
            send(gm(count), 1, "atomic")
        else:
            while peek(gm(count), "copy") < needed:
                pass
            forward(gm(z), gm(data)[128:])

    assert errors(k, words(), zeros(512), zeros(128), reader, 2, cores=4) == {"cross-core-race"}
    assert not findings(k, words(), zeros(512), zeros(128), reader, 3, cores=4)


@pytest.mark.parametrize("form", ["counter", "words", "words in one copy", "word by word"])
def test_a_barrier_of_many_rounds(form):
    @vectors
    def k(flags, data, z, form: FORM, short):
        me, cores, all_flags = asc.get_block_idx(), asc.get_block_num(), gm(flags)
        for turn in range(1, 7):
            if turn % 2:
                put(gm(data)[128 * me :], 1.0 * turn)
                asc.pipe_barrier(ALL)
            else:
                forward(gm(z)[128 * me :], gm(data)[128 * ((me + 1) % cores) :])
            goal = turn - (turn == short)
            if form == "counter":
                send(all_flags, 1, "atomic")
                while peek(all_flags) < goal * cores:
                    pass
                continue
            send(all_flags[16 * me :], turn, "store")
            for other in range(cores if form == "word by word" else 0):
                while peek(all_flags[16 * other :]) < goal:
                    pass
            arrived = cores * (form == "word by word")
            while arrived < cores:
                arrived = 0
                tile = fetch(all_flags, 16 * cores) if form == "words in one copy" else all_flags
                for other in range(cores):
                    arrived += (peek(tile[16 * other :]) if form == "words" else tile.get_value(16 * other)) >= goal

    z = zeros(512)
    assert_silent(k, words(64), zeros(512), z, form, 0, cores=4)
    assert (z == 5).all()
    assert "cross-core-race" in errors(k, words(64), zeros(512), z, form, 3, cores=4)


@either_writer
@pytest.mark.parametrize("raises", ["scalar", "store"])
def test_the_reader_takes_the_flag_down_to_free_the_slot(raises, writer):
    @vectors
    def k(flag, data, z, writer, raises: FORM, waits: FIXED):
        for i in range(3):
            if asc.get_block_idx() == writer:
                put(gm(data), 1.0 + i)
                asc.pipe_barrier(ALL)
                send(gm(flag), 1, raises)
                while waits and peek(gm(flag)) == 1:
                    pass
            else:
                while (waits or i == 0) and peek(gm(flag)) == 0:
                    pass
                forward(gm(z)[128 * i :], gm(data))
                send(gm(flag), 0, raises)

    z = zeros(384)
    assert "cross-core-race" in errors(k, words(), zeros(128), zeros(384), writer, raises, False)
    assert not findings(k, words(), zeros(128), z, writer, raises, True, cores=2)
    assert z[::128].tolist() == [1, 2, 3]


@either_writer
def test_a_flag_that_is_taken_down_unanswered(writer):
    @vectors
    def k(flag, writer):
        if asc.get_block_idx() == writer:
            send(gm(flag), 1)
            send(gm(flag), 0)
        else:
            while peek(gm(flag)) == 0:
                pass

    assert errors(k, words(), writer) == {"cross-core-sync"}


@either_writer
@pytest.mark.parametrize("form", ["in the loop", "in the copy"])
def test_data_that_is_read_along_with_its_flag(form, writer):
    @vectors
    def k(flag, z, writer, form: FORM):
        both, ready, value = gm(flag), 0, 0
        if asc.get_block_idx() == writer:
            if form == "in the loop":
                send(both[16:], 7, "store")
            send(both, 1, "store")
            if form == "in the copy":
                send(both[16:], 7, "store")
            return
        while ready == 0:
            if form == "in the loop":
                value = peek(both[16:])
                ready = peek(both)
            else:
                tile = fetch(both, 32)
                ready = tile.get_value(0)
        send(gm(z), value if form == "in the loop" else tile.get_value(16))

    assert errors(k, words(32), words(), writer, form) == {"cross-core-race"}


@either_writer
@pytest.mark.parametrize("raises", ["scalar", "store"])
def test_a_flag_that_nothing_cleared(raises, writer):
    @vectors
    def k(flag, writer, raises: FORM):
        if asc.get_block_idx() == writer:
            send(gm(flag), 1, raises)
        else:
            while peek(gm(flag)) != 1:
                pass

    assert "undefined" in errors(k, npusim.output(words(8)), writer, raises)


@either_writer
def test_a_flag_that_is_up_already_orders_nothing(writer):
    @vectors
    def k(flag, data, z, writer):
        if asc.get_block_idx() == writer:
            put(gm(data), 3.0)
            asc.pipe_barrier(ALL)
            send(gm(flag), 1)
        else:
            while peek(gm(flag)) == 0:
                pass
            forward(gm(z), gm(data))

    assert errors(k, words() + 1, zeros(128), zeros(128), writer) == {"cross-core-race"}


@either_writer
def test_a_flag_that_stays_in_the_cache(writer):
    @vectors
    def k(flag, writer):
        if asc.get_block_idx() == writer:
            gm(flag).set_value(0, 1)
        else:
            while peek(gm(flag)) == 0:
                pass

    assert "scalar-cache" in errors(k, words(), writer)


@either_writer
def test_a_loop_that_stores_while_it_waits_ends_with_a_race(writer):
    @vectors
    def k(flag, z, writer):
        if asc.get_block_idx() == writer:
            send(gm(flag), 1)
        else:
            while peek(gm(flag)) == 0:
                send(gm(z), 1)

    assert errors(k, words(), words(), writer) == {"cross-core-race"}


@pytest.mark.parametrize("reader", [0, 4])
def test_flags_that_the_vector_unit_sums(reader):
    @asc.jit
    def k(flags, data, z, reader, needed):
        me, tile, total = asc.get_block_idx(), ub(1024, 40), ub(2048, 8)
        if me != reader:
            put(gm(data)[128 * me :], 1.0)
            asc.pipe_barrier(ALL)
            put(gm(flags)[8 * me :], 1.0, count=8)
            return
        arrived = 0.0
        while arrived < 8.0 * needed:
            asc.data_copy(tile, gm(flags), 40)
            asc.pipe_barrier(ALL)
            asc.whole_reduce_sum(total, tile, 40, 1, 1, 1, 8)
            arrived = total.get_value(0)
        forward(gm(z), gm(data)[128:])

    assert errors(k, zeros(40), zeros(640), zeros(128), reader, 3, cores=5) == {"cross-core-race"}
    assert_silent(k, zeros(40), zeros(640), zeros(128), reader, 4, cores=5)


@pytest.mark.parametrize("backwards", [False, True])
def test_order_passes_along_a_chain(backwards):
    @vectors
    def k(flags, data, backwards, broken):
        place = 3 - asc.get_block_idx() if backwards else asc.get_block_idx()
        if place == 0:
            put(gm(data), 2.0)
            asc.pipe_barrier(ALL)
        while place not in (0, broken) and peek(gm(flags)[16 * place :]) == 0:
            pass
        if place == 3:
            forward(gm(data)[128:], gm(data))
        else:
            send(gm(flags)[16 * place + 16 :], 1)

    assert errors(k, words(64), zeros(256), backwards, 1, cores=4) == {"cross-core-race"}
    assert_silent(k, words(64), zeros(256), backwards, 0, cores=4)


@pytest.mark.parametrize("values", [True, False])
def test_a_cube_core_polls_for_its_vector_cores(values):
    @asc.jit(kernel_type=TYPES.MIX_AIC_1_2)
    def k(count, data, needed):
        if asc.ascend_is_aiv():
            put(gm(data)[128 * asc.get_sub_block_idx() :], 1.0)
            asc.pipe_barrier(ALL)
            send(gm(count), 1, "atomic")
        else:
            while peek(gm(count)) < needed:
                pass
            asc.data_copy(asc.LocalTensor(f32, asc.TPosition.A1, 0, 128), gm(data), 128)

    with npusim.Device(keep_going=True, values=values):
        early, sound = (
            {f.kind for f in k[1](words(), zeros(256), needed).errors} - {"portability"} for needed in (1, 2)
        )
    assert (early, sound) == ({"cross-core-race"}, set())
