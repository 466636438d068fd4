"""What a request asks of a launcher."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from clbackend.execution.plan import Location, Plan, Planner
from clbackend.execution.ports import Port
from clbackend.execution.workspaces import Workspace
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundKernel
from clbackend.runtime.opencl.memory import Block
from clbackend.runtime.opencl.programs import Program


class Launcher(ABC):
    """The kernel objects of one request. `blocks` are by slot, with None for each loan."""

    # Whether the host and the kernels use memory without the driver's knowing. Then the host must not while
    # commands do, and must keep it alive for them.
    touches_device_memory = False
    needs_staging = False  # Whether the loans of a call on arrays must be given places in the workspace.

    def __init__(self, engine: Engine, program: Program, planner: Planner) -> None:
        self._engine, self._program, self._planner = engine, program, planner

    @abstractmethod
    def bind(self, plan: Plan, blocks: Sequence[Block | None], moved: bool) -> None:
        """Unless `moved`, the blocks are those of the last time, except for the plan's tables."""

    def unbind(self) -> None:  # noqa: B027
        """Let go of the blocks."""

    @abstractmethod
    def port(self, location: Location, block: Block | None, workspace: Workspace) -> Port:
        """For a value of the bound plan, in `block` or lent."""

    @abstractmethod
    def kernels(self, launches: range) -> Iterable[BoundKernel]:
        """What to enqueue for these consecutive launches. Enqueue each before asking for the next."""

    def hidden_memory(self) -> object:
        """What must stay alive until the commands of the latest call on places have ended."""
        return None
