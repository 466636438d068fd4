"""What one launch costs on a Mali, in instructions and memory accesses. These are counts, not times."""

from dataclasses import astuple, dataclass

from tests.support.mesa import control_flow, listing


@dataclass
class Cost:
    """The instructions are split at the kernel's busiest outermost loop. Without one, all are `before`."""

    before: float = 0
    loop: float = 0
    after: float = 0
    accesses: float = 0
    loads: float = 0  # Those from tensors whose addresses could be followed.
    lines: float = 0  # The sum, over those, of the cache lines that their warp touches.

    @property
    def instructions(self):
        return self.before + self.loop + self.after

    def __add__(self, other):
        return Cost(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


def cost_of(launch, printed):
    """`printed` is the kernel's listing."""
    nir, code = listing.nir(printed), listing.instructions(printed)
    runs, lines = control_flow.block_runs(nir, launch), control_flow.lines_of_loads(nir, launch)

    def instructions(blocks):
        return sum(runs[it] * len(code.get(it, ())) for it in blocks)

    loops = [
        [it.number for it in control_flow.walk(node.body) if isinstance(it, control_flow.Block)]
        for node in control_flow.walk(control_flow.parse(nir))
        if isinstance(node, control_flow.Loop)
    ]
    loop = max(loops, key=instructions, default=[max(code) + 1])
    return Cost(
        before=instructions(it for it in code if it < loop[0]),
        loop=instructions(loop),
        after=instructions(it for it in code if it > loop[-1]),
        accesses=sum(runs[number] * listing.accesses(it).total() for number, it in code.items()),
        loads=sum(runs[number] * len(it) for number, it in lines.items()),
        lines=sum(runs[number] * sum(it) for number, it in lines.items()),
    )
