"""How often a launch runs each block of its kernel, found by interpreting the branches of Mesa's NIR.

Only the values that decide a branch are computed, for a sample of warps. A warp runs a block if any of its
work-items does. Constants have their contents, and other tensors read as zeros. Where a branch depends on
local memory, or on float arithmetic with loaded values, both sides are run.
"""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from tests.support.mesa.operations import evaluate, is_known

WARP = 16
CACHE_LINE = 64
_SAMPLED_WARPS = 48
_USUAL_GROUP = 64
_DEFINITION = re.compile(r"(?:con |div )?(\d+)(?:x(\d+))? +%(\d+) = (@?\w+)\S* ?(.*)")
_OPERAND = re.compile(r"%(\d+)(?:\.([a-z]+))?")


@dataclass
class Definition:
    name: str
    bits: int
    components: int
    operation: str
    text: str

    def __post_init__(self):
        self.operands = _OPERAND.findall(self.text)


@dataclass
class Block:
    number: int
    definitions: list = field(default_factory=list)
    jump: str | None = None


@dataclass
class Branch:
    condition: tuple
    sides: tuple


@dataclass
class Loop:
    body: list


def parse(nir):
    return _parse_nodes(iter(nir[nir.index("\nimpl ") :].splitlines()[2:]))


def _parse_nodes(lines):
    nodes = []
    for line in map(str.strip, lines):
        if line.startswith("}"):
            break
        if found := re.match(r"(?:con |div )?block b(\d+)", line):
            nodes.append(Block(int(found[1])))
        elif line.startswith("if "):
            nodes.append(Branch(_OPERAND.search(line).groups(""), (_parse_nodes(lines), _parse_nodes(lines))))
        elif line.startswith("loop"):
            nodes.append(Loop(_parse_nodes(lines)))
        elif line in ("break", "continue"):
            nodes[-1].jump = line
        elif found := _DEFINITION.match(line):
            bits, components, name, operation, text = found.groups("1")
            nodes[-1].definitions.append(Definition(name, int(bits), int(components), operation, text))
    return nodes


def walk(nodes):
    for node in nodes:
        yield node
        for inner in (
            node.sides if isinstance(node, Branch) else [node.body] if isinstance(node, Loop) else []
        ):
            yield from walk(inner)


def block_runs(nir, launch):
    """For each block's number, how many times work-items run it or wait for their warp to."""
    trace, share = _traced(_Trace, nir, launch)
    return Counter({number: runs * WARP / share for number, runs in trace.runs.items()})


def lines_of_loads(nir, launch):
    """For each block's number: how many cache lines a warp touches in each of its loads from a tensor."""
    trace, _ = _traced(_LoadTrace, nir, launch)
    return {number: [np.mean(it) for it in loads.values()] for number, loads in trace.lines.items()}


def _traced(kind, nir, launch):
    """The trace of a sample of the warps, and their share of all."""
    warps = -(-launch.items // WARP)
    # One from each equal part of the grid, but at no fixed stride, which might follow a row's length.
    bounds = np.linspace(0, warps, min(warps, _SAMPLED_WARPS) + 1).astype(int)
    sample = np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
    items = (sample[:, None] * WARP + np.arange(WARP)).ravel().astype(np.uint64)
    trace = kind(parse(nir), items, launch.kernel.group or _USUAL_GROUP, _memory(nir, launch))
    return trace, len(sample) / warps


def _memory(nir, launch):
    """The bytes of the arguments, and then of each tensor. An address has that index in its top half."""
    values, buffers = [], [np.zeros(4096, np.uint8)]
    for index, pointer in enumerate(launch.pointers, 1):
        values += [np.uint64(index << 32), np.uint32(pointer.offset * pointer.dtype.itemsize)]
        contents = pointer.value.data if pointer.value.is_constant else np.zeros(1)
        buffers.append(contents.ravel().view(np.uint8))
    values += launch.scalars
    for index, offset in re.findall(r"decl_var uniform .* \S*#\d+ \((\d+), (\d+),", nir):
        content = np.array([values[int(index)]]).view(np.uint8)
        buffers[0][int(offset) :][: content.size] = content
    return buffers


class _Trace:
    most_turns = math.inf

    def __init__(self, nodes, items, group, memory):
        self.runs = Counter()
        self._memory, self._values = memory, {}
        self._previous_block = np.zeros(items.size, int)
        zero = np.zeros_like(items)
        self._system_values = {
            "@load_global_invocation_id": [items, zero, zero],
            "@load_local_invocation_id": [items % group, zero, zero],
            "@load_workgroup_id": [items // group, zero, zero],
        }
        self._definitions = {
            it.name: it for node in walk(nodes) if isinstance(node, Block) for it in node.definitions
        }
        self._unknown = self._beyond_us()
        conditions = [node.condition[0] for node in walk(nodes) if isinstance(node, Branch)]
        self._needed = self._lead_to((set(conditions) | self._also_wanted()) - self._unknown)
        self._run(nodes, np.ones(items.size, bool), {})

    def _also_wanted(self):
        return set()

    def _beyond_us(self):
        """The values that cannot be computed. An unknown operation on anything but data is an error."""
        everything, fixed = self._definitions.values(), (*self._system_values, "@load_ubo")
        data = self._follow_from({it.name for it in everything if "@" in it.operation not in fixed})
        return self._follow_from(self._uncomputable() & data)

    def _uncomputable(self):
        known = (*self._system_values, "@load_ubo", "@load_global", "phi", "load_const")
        everything = self._definitions.values()
        return {it.name for it in everything if it.operation not in known and not is_known(it.operation)}

    def _follow_from(self, names):
        size = 0
        while size != (size := len(names)):
            for name, it in self._definitions.items():
                if any(operand in names for operand, _ in it.operands):
                    names.add(name)
        return names

    def _lead_to(self, names):
        pending = list(names)
        while pending:
            news = {name for name, _ in self._definitions[pending.pop()].operands} - names
            names |= news
            pending += news
        return names

    def _run(self, nodes, active, jumped):
        """Returns the work-items that reach the end. `jumped` collects those that break or continue."""
        for node in nodes:
            if not active.any():
                break
            if isinstance(node, Block):
                self._run_block(node, active)
                if node.jump:
                    jumped[node.jump] = jumped[node.jump] | active
                    return np.zeros_like(active)
            elif isinstance(node, Loop):
                active = self._run_loop(node, active)
            else:
                active = self._run_branch(node, active, jumped)
        return active

    def _run_loop(self, loop, active):
        finished, turns = np.zeros_like(active), 0
        while active.any() and (turns := turns + 1) <= self.most_turns:
            jumped = dict.fromkeys(("break", "continue"), np.zeros_like(active))
            active = (self._run(loop.body, active, jumped) | jumped["continue"]) & ~jumped["break"]
            finished |= jumped["break"]
        return finished | active

    def _run_branch(self, branch, active, jumped):
        if branch.condition[0] in self._unknown:
            takers = active, active
        else:
            holds = self._read(*branch.condition)[0] != 0
            takers = active & holds, active & ~holds
        first, second = (self._run(side, it, jumped) for side, it in zip(branch.sides, takers, strict=True))
        return first | second

    def _run_block(self, block, active):
        self.runs[block.number] += int(active.reshape(-1, WARP).any(axis=1).sum())
        needed = [it for it in block.definitions if it.name in self._needed]
        # A block's phis all take their values at once.
        for definition, value in [(it, self._phi(it)) for it in needed if it.operation == "phi"]:
            self._assign(definition, value, active)
        for definition in (it for it in needed if it.operation != "phi"):
            self._assign(definition, self._compute(definition), active)
        self._previous_block[active] = block.number

    def _phi(self, definition):
        value = np.uint64(0)
        for block, operand in zip(re.findall(r"b(\d+):", definition.text), definition.operands, strict=True):
            if operand[0] in self._values:
                value = np.where(self._previous_block == int(block), self._read(*operand), value)
        return value

    def _compute(self, definition):
        if definition.operation in self._system_values:
            return self._system_values[definition.operation]
        if definition.operation == "load_const":
            numbers = re.findall(r"0x\w+", definition.text.partition(")")[0].partition("=")[0])
            return [[int(it, 16)] for it in numbers]
        operands = [self._read(*it) for it in definition.operands]
        if definition.operation in ("@load_ubo", "@load_global"):
            return self._load(operands[-1][0].astype(np.int64), definition.bits // 8, definition.components)
        bits = [self._definitions[name].bits for name, _ in definition.operands]
        return evaluate(definition.operation, operands, bits)

    def _load(self, addresses, size, components):
        offsets = np.arange(components * size)
        loaded = np.zeros((addresses.size, offsets.size), np.uint8)
        for index, buffer in enumerate(self._memory):
            here = addresses >> 32 == index
            loaded[here] = buffer.take(addresses[here, None] % 2**32 + offsets, mode="clip")
        return loaded.view(f"u{size}").T

    def _read(self, name, swizzle):
        value = self._values[name]
        return value[["xyzw".index(it) for it in swizzle]] if swizzle else value

    def _assign(self, definition, value, active):
        """A value is an array of components by work-items."""
        value = np.asarray(value).astype(np.uint64) & np.uint64(2**definition.bits - 1)
        self._values[definition.name] = np.where(
            active, value, self._values.get(definition.name, np.uint64(0))
        )


class _LoadTrace(_Trace):
    """Also computes the addresses of loads, for the first turns of each loop."""

    most_turns = 3

    def __init__(self, *arguments):
        self.lines = defaultdict(lambda: defaultdict(list))  # By block and load, for each warp that ran it.
        super().__init__(*arguments)

    def _also_wanted(self):
        loads = (it for it in self._definitions.values() if it.operation == "@load_global")
        return {it.operands[-1][0] for it in loads} - self._follow_from(self._uncomputable())

    def _run_block(self, block, active):
        super()._run_block(block, active)
        for load in block.definitions:
            if load.operation == "@load_global" and load.operands[-1][0] in self._needed:
                lines = self._read(*load.operands[-1])[0] // CACHE_LINE
                warps = zip(lines.reshape(-1, WARP), active.reshape(-1, WARP), strict=True)
                self.lines[block.number][load.name] += [len(set(it[on])) for it, on in warps if on.any()]
