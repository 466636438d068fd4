"""How often a launch runs each block of its kernel, found by interpreting the branches of Mesa's NIR.

Only the values that decide a branch are computed, for a sample of warps. A warp runs a block if any of its
work-items does. Where a branch depends on a tensor's contents, both sides are run.
"""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tests.support.mesa.operations import evaluate

WARP = 16
_SAMPLED_WARPS = 48
_USUAL_GROUP = 64
_DEFINITION = re.compile(r"(?:con |div )?(\d+)(?:x\d+)? +%(\d+) = (@?\w+)\S* ?(.*)")
_OPERAND = re.compile(r"%(\d+)(?:\.([a-z]+))?")


@dataclass
class Definition:
    name: str
    bits: int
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
            nodes[-1].definitions.append(Definition(found[2], int(found[1]), found[3], found[4]))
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
    warps = -(-launch.items // WARP)
    sample = np.random.default_rng(0).permutation(warps)[:_SAMPLED_WARPS]
    items = (sample[:, None] * WARP + np.arange(WARP)).ravel().astype(np.uint64)
    trace = _Trace(parse(nir), items, launch.kernel.group or _USUAL_GROUP, _arguments(nir, launch))
    return Counter({number: runs * WARP * warps / len(sample) for number, runs in trace.runs.items()})


def _arguments(nir, launch):
    """The buffer from which the kernel reads its arguments. Pointers are null."""
    values = [np.uint32(0)] * (2 * len(launch.pointers)) + list(launch.scalars)
    memory = bytearray(4096)
    for index, offset in re.findall(r"decl_var uniform .* \S*#\d+ \((\d+), (\d+),", nir):
        content = values[int(index)].tobytes()
        memory[int(offset) : int(offset) + len(content)] = content
    return memory


class _Trace:
    def __init__(self, nodes, items, group, arguments):
        self.runs = Counter()
        self._arguments, self._values = arguments, {}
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
        self._contents = self._follow_from_memory()
        conditions = [node.condition[0] for node in walk(nodes) if isinstance(node, Branch)]
        self._needed = self._lead_to(set(conditions) - self._contents)
        self._run(nodes, np.ones(items.size, bool), {})

    def _follow_from_memory(self):
        known = (*self._system_values, "@load_ubo")
        found = {name for name, it in self._definitions.items() if "@" in it.operation not in known}
        size = 0
        while size != (size := len(found)):
            for name, it in self._definitions.items():
                if any(operand in found for operand, _ in it.operands):
                    found.add(name)
        return found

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
        finished = np.zeros_like(active)
        while active.any():
            jumped = dict.fromkeys(("break", "continue"), np.zeros_like(active))
            active = (self._run(loop.body, active, jumped) | jumped["continue"]) & ~jumped["break"]
            finished |= jumped["break"]
        return finished

    def _run_branch(self, branch, active, jumped):
        if branch.condition[0] in self._contents:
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
        if definition.operation == "@load_ubo":
            start = int(operands[1].max())
            return np.frombuffer(self._arguments, f"u{definition.bits // 8}", 4, start)[:, None]
        bits = [self._definitions[name].bits for name, _ in definition.operands]
        return evaluate(definition.operation, operands, bits)

    def _read(self, name, swizzle):
        value = self._values[name]
        return value[["xyzw".index(it) for it in swizzle]] if swizzle else value

    def _assign(self, definition, value, active):
        """A value is an array of components by work-items."""
        value = np.asarray(value).astype(np.uint64) & np.uint64(2**definition.bits - 1)
        self._values[definition.name] = np.where(
            active, value, self._values.get(definition.name, np.uint64(0))
        )
