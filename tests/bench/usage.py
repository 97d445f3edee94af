"""What agents use: memory and processor time as the kernel counts them, and calls as the rig's front does."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.figures import check
from rig.instance import Instance
from rig.world import World

IDLE_MINUTES = 2


def rss(node: Instance) -> float:
    return _mebibytes(node, "smaps_rollup", "Rss")


def private_dirty(node: Instance) -> float:
    return _mebibytes(node, "smaps_rollup", "Private_Dirty")


def peak_rss(node: Instance) -> float:
    return _mebibytes(node, "status", "VmHWM")


def cpu_seconds(node: Instance) -> float:
    """The clock ticks of `stat` are too coarse for a process that runs for a tenth of a second."""
    return sum(int(file.read_text().split()[0]) for file in _proc(node).glob("task/*/schedstat")) / 1e9


@dataclass
class Idle:
    calls: Counter[str]  # by action
    cpu_percent: dict[Instance, float]

    @property
    def calls_a_minute(self) -> float:
        return self.calls.total() / IDLE_MINUTES

    @property
    def actions(self) -> str:
        return ", ".join(f"{action} {count / IDLE_MINUTES:g}" for action, count in self.calls.most_common())


def watch_idle(world: World, nodes: Sequence[Instance]) -> Idle:
    """Leave a world alone for whole minutes, so that no periodic call is favoured or missed."""
    seconds = 60 * IDLE_MINUTES
    began, before = time.monotonic(), {node: cpu_seconds(node) for node in nodes}
    time.sleep(seconds)
    cpu = {node: 100 * (cpu_seconds(node) - used) / seconds for node, used in before.items()}
    calls = world.calls(when=lambda call: began <= call.time < began + seconds)
    check(calls and all(call.status in (200, None) for call in calls), "AWS was called, and refused nothing")
    check(all(cpu.values()), "every agent ran")
    return Idle(Counter(call.action for call in calls), cpu)


def _proc(node: Instance) -> Path:
    assert node.agent.process and node.agent.running, f"the agent of {node} is not running"
    return Path(f"/proc/{node.agent.process.pid}")


def _mebibytes(node: Instance, file: str, field: str) -> float:
    (kibibytes,) = re.findall(rf"^{field}:\s+(\d+) kB", (_proc(node) / file).read_text(), re.MULTILINE)
    return int(kibibytes) / 1024
