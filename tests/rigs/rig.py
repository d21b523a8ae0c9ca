"""Runs a few calls on the simulator and on the oracle, from the same bytes, and compares all memories afterwards."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pytest
from oracle import Oracle
from oracle.memory import ANYTHING, DEFINED, FILLER, Tensor, bits_of, numpy_type

import npusim
from npusim import asc
from npusim.asc.python.core import running
from npusim.asc.runtime.config import KernelType
from npusim.isa import footprint
from npusim.isa.machine import SPACES, Space
from npusim.isa.records import OPERANDS

POSITIONS = {"UB": "VECCALC", "L1": "A1", "L0A": "A2", "L0B": "B2", "L0C": "CO1", "BT": "C2", "FB": "C2PIPE2GM"}
FLOATS = ("float16", "float32")
B16_B32 = ("float16", "bfloat16", "int16", "uint16", "float32", "int32", "uint32")


def seeds(count):
    return pytest.mark.parametrize("seed", range(count))


@dataclasses.dataclass(frozen=True)
class Operand:
    """A buffer of its own; `operand[i:]` starts further on in it."""

    space: str
    start: int
    length: int
    dtype: str
    steers: bool
    skipped: int = 0

    def __getitem__(self, start):
        return dataclasses.replace(self, skipped=self.skipped + start.start * bits_of(self.dtype) // 8)

    def as_type(self, dtype):
        return dataclasses.replace(self, dtype=dtype)

    @property
    def span(self):
        return slice(self.start, self.start + self.length)


class Outcome(NamedTuple):
    values: dict
    undefined: dict
    returned: list
    run: npusim.Run

    def __getitem__(self, operand):
        return self.values[operand.space][operand.span].view(numpy_type(operand.dtype.replace("int4", "uint8")))

    @property
    def findings(self):
        return [(finding.kind, finding.severity) for finding in self.run.findings]


@asc.jit
def _kernel(workspace: asc.GlobalAddress, body: asc.ConstExpr):
    body(workspace)


def _resolved(value, make):
    if isinstance(value, Operand):
        return make(value)
    if isinstance(value, list | tuple):
        return type(value)(_resolved(item, make) for item in value)
    if isinstance(value, asc.MrgSortSrcList):
        return type(value)(*(_resolved(getattr(value, field.name), make) for field in dataclasses.fields(value)))
    return value


def _order(values):
    """Floats as integers that count their steps."""
    bits = values.view(f"i{values.itemsize}").astype(np.int64)
    return np.where(bits < 0, -(bits % 2 ** (8 * values.itemsize - 1)) - 1, bits)


class Rig:
    """Make operands, name calls as `rig.add(dst, ...)`, then `check` or `run` them."""

    def __init__(self, *seed):
        self.random = np.random.default_rng(list(repr(seed).encode()))
        self.images = {"GM": np.zeros(64, np.uint8)}
        self.operands, self.calls = [], []

    def __getattr__(self, name):
        getattr(asc, name)
        return lambda *args, **named: self.calls.append((name, args, named))

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def values(self, dtype, count):
        """A mix of any bits, small numbers that tie, and the ends of the type."""
        kind = numpy_type(dtype.replace("int4", "uint8"))
        noise = self.random.integers(0, 256, count * kind.itemsize, np.uint8).view(kind)
        if "float" in dtype:
            small = self.random.integers(-40, 41, count) / 4 * self.random.choice([1, 1, 0.37], count)
            ends = np.array([0, -0.0, np.inf, -np.inf, np.nan, 65504, -65520, 2.0**-24, 2.0**-126, 2.0**31, 127.5])
        else:
            small, ends = (
                self.random.integers(-40, 41, count),
                np.array([0, np.iinfo(kind).min, np.iinfo(kind).max], kind),
            )
        with np.errstate(all="ignore"):
            options = [noise, small.astype(kind), self.random.choice(ends, count).astype(kind)]
        return np.stack(options)[self.random.choice(3, count, p=[0.35, 0.55, 0.1]), np.arange(count)]

    def tensor(self, dtype, content=4096, space="UB", steers=False):
        """`content` is the elements, or a number of bytes to fill at random. Offsets and the like `steer` a call."""
        if isinstance(content, int):
            content = self.values(dtype, -(-content * 8 // max(bits_of(dtype), 8)) // 8 * 8 + 8)
        with np.errstate(all="ignore"):
            data = np.asarray(content).astype(numpy_type(dtype.replace("int4", "uint8"))).ravel().view(np.uint8)
        image = self.images.get(space, np.zeros(0, np.uint8))
        data = np.append(data, self.random.integers(0, 256, -len(data) % 32, np.uint8))
        gap = self.random.integers(0, 256, -len(image) % {"UB": 32, "GM": 32, "BT": 64}.get(space, 1024), np.uint8)
        self.images[space] = np.concatenate([image, gap, data])
        self.operands.append(Operand(space, len(image) + len(gap), len(data), dtype, steers))
        return self.operands[-1]

    def mask(self, lanes):
        """Leading lanes, or bits; never none."""
        bits = int.from_bytes(self.random.bytes(16), "little")
        bits = self.pick(bits, bits & 0xFF00FFFF0000 << 48, bits & 0xFFFF0000000F) % 2**lanes or 2
        return self.pick(lanes, lanes, self.between(1, lanes), [bits % 2**64, bits >> 64])

    def strides(self, blocks=8, written=False):
        """The block and repeat stride of an operand with so many blocks in a repeat. No written block is met twice."""
        if written:
            return self.pick((1, blocks), (1, blocks), (1, blocks + 3), (2, 2 * blocks), (40, 1))
        return self.pick((1, blocks), (1, blocks), (0, 1), (1, 0), (self.between(0, 3), self.between(0, 12)))

    def run(self, images=None, poisoned=None, **options):
        """On the simulator. `poisoned` marks the bytes that start undefined."""
        images, values, undefined, returned = images or self.images, {}, {}, []

        def body(workspace):
            core, tensors, planes = running(), {}, {}
            whole = asc.GlobalTensor()
            whole.set_global_buffer(workspace)
            for operand in self.operands:
                if operand.space != "GM":
                    position = asc.TPosition[POSITIONS[operand.space]]
                    tensors[operand.space, operand.start] = asc.LocalTensor(
                        asc.uint8, position, operand.start, operand.length
                    )

            def make(operand):
                dtype = asc.DataType(operand.dtype)
                if operand.space != "GM":
                    return tensors[operand.space, operand.start][operand.skipped :].reinterpret_cast(dtype)
                tensor = whole[operand.start + operand.skipped :]
                tensor.dtype = dtype
                tensor.view = core.launch.memories.view(whole.view.buffer, tensor.address, dtype.code, None)
                return tensor

            for space, image in images.items():
                row = whole.view.buffer.memory if space == "GM" else core.id * SPACES + Space[space]
                planes[space] = core.launch.memories.storage[row]
                planes[space]["values"][: len(image)] = image
                if "shadow" in planes[space]:
                    planes[space]["shadow"][len(image) :] = 255 * (space != "GM")
                    planes[space]["shadow"][: len(image)] = 255 * poisoned[space] if poisoned else 0
                    planes[space]["marks"][:] = 1
            for name, args, named in self.calls:
                returned.append(getattr(asc, name)(*_resolved(args, make), **named))
                asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            core.launch.executor.flush()
            for space, image in images.items():
                values[space] = planes[space]["values"][: len(image)].copy()
                undefined[space] = planes[space].get("shadow", 0 * image)[: len(image)] != 0

        kind = KernelType.AIV_ONLY if "UB" in images else KernelType.AIC_ONLY
        with npusim.Device(timing=False, keep_going=True, **options):
            run = _kernel[1](images["GM"].copy(), body, kernel_type=kind)
        return Outcome(values, undefined, returned, run)

    def expected(self):
        """The oracle's bytes, how well each is known, and what the calls return."""
        memories = {space: image.copy() for space, image in self.images.items()}
        states = {space: np.zeros_like(image) for space, image in memories.items()}

        def make(operand):
            space = operand.space
            return Tensor(space, memories[space], states[space], operand.start + operand.skipped, operand.dtype)

        oracle = Oracle()
        with np.errstate(all="ignore"):
            returned = [getattr(oracle, name)(*_resolved(args, make), **named) for name, args, named in self.calls]
        return memories, states, returned

    def check(self, computed=None, steps=0, within=0.0, findings=()):
        """Every byte must be the oracle's, and the footprint and the sanitizer must agree with what happens.

        In the `computed` operand any NaN equals any other, and floats may be off by `steps` steps or by `within`.
        """
        (memories, states, returned), outcome = self.expected(), self.run(check=False)
        assert outcome.run.finished, outcome.run.findings[0]
        assert outcome.returned == returned
        for space, wanted in memories.items():
            wrong = (outcome.values[space] != wanted) & (states[space] <= FILLER)
            if computed and computed.space == space and "float" in computed.dtype:
                a, b = outcome[computed], wanted[computed.span].view(outcome[computed].dtype)
                with np.errstate(all="ignore"):
                    close = (abs(_order(a) - _order(b)) <= steps) | (abs(a.astype(float) - b.astype(float)) < within)
                    wrong[computed.span] &= ~np.repeat(close | (np.isnan(a) & np.isnan(b)), a.itemsize)
            places = np.flatnonzero(wrong)[:8]
            assert not wrong.any(), (self.calls, space, places, outcome.values[space][places], wanted[places])
        read, written = self._footprint(outcome.run)
        self._check_unread_bytes(outcome, states, read, written, findings)
        self._check_read_bytes(outcome, read)

    def _footprint(self, run):
        read, written = ({space: np.zeros(len(image), bool) for space, image in self.images.items()} for _ in range(2))
        records = run._stream.records()
        for index in np.flatnonzero(records["dst_view"] | records["src_view"]):
            for access in footprint.accesses(records, index):
                operand, write, address, length, count, stride, outer, leap, _ = access.item()
                space = run._stream.views[records[index][f"{OPERANDS[operand]}_view"]].buffer.space.name
                if space not in self.images:  # the sparse indices, which no operand names
                    continue
                starts = address + stride * np.arange(count)[:, None] + leap * np.arange(outer)
                places = (starts[..., None] + np.arange(length)).ravel()
                (written if write else read)[space][places[places < len(self.images[space])]] = True
        if any(name.startswith("set_atomic") for name, _, _ in self.calls):
            read["GM"] |= written["GM"]
        return read, written

    def _disturbed(self, poisoned):
        images = {space: image ^ 0xD5 * poisoned[space].view(np.uint8) for space, image in self.images.items()}
        return images, self.run(images, poisoned)

    def _check_unread_bytes(self, first, states, read, written, findings):
        """What the footprint does not read has no effect, and just what it writes changes."""
        images, outcome = self._disturbed({space: ~mask for space, mask in read.items()})
        found = [finding for finding in outcome.findings if finding[1] != "note" or finding in findings]
        assert found == list(findings), (self.calls, *map(str, outcome.run.findings))
        for space, state in states.items():
            wanted = np.where(written[space], first.values[space], images[space])
            assert not ((outcome.values[space] != wanted) & (state <= FILLER)).any(), (self.calls, space)
            judged = written[space] & (state != ANYTHING)
            wrong = np.flatnonzero(judged & (outcome.undefined[space] != (state != DEFINED)))
            assert not len(wrong), (self.calls, space, wrong[:8], outcome.undefined[space][wrong[:8]])

    def _check_read_bytes(self, first, read):
        """Whatever depends on an undefined byte is undefined."""
        poisoned = {space: np.zeros_like(mask) for space, mask in read.items()}
        for operand in self.operands:
            places = operand.start + np.flatnonzero(read[operand.space][operand.span])
            if len(places) and not operand.steers and self.pick(True, True, False):
                poisoned[operand.space][self.random.choice(places, 2)] = True
        _, outcome = self._disturbed(poisoned)
        for space, values in outcome.values.items():
            missed = np.flatnonzero((values != first.values[space]) & ~outcome.undefined[space])
            assert not len(missed), (self.calls, space, missed[:8])
