"""One instance's way through its group's lifecycle states and hooks.

Each passage is a generator that runs under the account's lock. It yields what it waits for: a number of seconds, or
the future of some work on the machine. Starting a passage abandons the one before it.
"""

import time
import uuid
from collections.abc import Generator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from rig.aws.imds import TARGET_STATE
from rig.aws.messages import LAUNCHING, TERMINATING

if TYPE_CHECKING:
    from rig.aws.group import Group
    from rig.instance import Instance

Passage = Generator[float | Future[None], None, None]

LAUNCH_HOOK = "muster-launch"
TERMINATE_HOOK = "muster-terminate"


@dataclass(frozen=True)
class Hook:
    name: str
    transition: str
    timeout: int = 300  # AWS's least is 30; tests may go lower
    default: str = "ABANDON"
    cap: int | None = None  # replaces AWS's overall limit

    @property
    def overall_timeout(self) -> int:
        return self.cap or min(48 * 3600, 100 * self.timeout)


def muster_hooks(timeout: int = 300, cap: int | None = None) -> list[Hook]:
    return [
        Hook(LAUNCH_HOOK, LAUNCHING, timeout, "ABANDON", cap),
        Hook(TERMINATE_HOOK, TERMINATING, timeout, "CONTINUE", cap),
    ]


@dataclass
class Action:
    """One firing of a hook. Times are those of time.monotonic()."""

    hook: Hook
    token: str = field(default_factory=lambda: str(uuid.uuid4()))
    started: float = field(default_factory=time.monotonic)
    heartbeats: list[float] = field(default_factory=list)
    outcome: str | None = None  # CONTINUE, ABANDON, timeout, or cancelled when something else ended the wait
    by: str | None = None  # the id of the instance that answered, or "operator"
    ended: float | None = None

    @property
    def deadline(self) -> float:
        last = self.heartbeats[-1] if self.heartbeats else self.started
        return min(last + self.hook.timeout, self.started + self.hook.overall_timeout)

    @property
    def abandons(self) -> bool:
        return (self.hook.default if self.outcome == "timeout" else self.outcome) == "ABANDON"


class Member:
    def __init__(self, group: "Group", instance: "Instance") -> None:
        self.group = group
        self.instance = instance
        self.state = "Pending"
        self.healthy = True
        self.protected = False
        self.template_version = group.template_version
        self.actions: list[Action] = []
        self._account = group.account
        self._passage: Passage | None = None
        self._turn = 0
        self._abandoned = False  # the result of the latest hooks

    @property
    def counts(self) -> bool:
        """Whether it counts towards the desired capacity."""
        return self.state.startswith(("Pending", "InService"))

    @property
    def departing(self) -> bool:
        return "Terminat" in self.state or self.state.startswith("Detach")

    def open_actions(self) -> list[Action]:
        return [action for action in self.actions if not action.outcome]

    def begin(self, passage: Passage) -> None:
        for action in self.open_actions():
            self._close(action, "cancelled")
        self._passage = passage
        self._step()

    def answer(self, action: Action, result: str, by: str) -> None:
        self._close(action, result, by)
        self._resume(self._turn)

    def enter_service(self) -> Passage:
        origin = "WarmPool" if self.state.startswith("Warmed") else "EC2"
        power = self.instance.begin_start()
        yield from self._pass("Pending")
        self._aim("InService")
        yield from self._hold("Pending", LAUNCHING, origin, "AutoScalingGroup")
        if self._abandoned:
            yield from self._fail_launch()
            return
        yield power
        self._enter("InService")
        self._notify("LAUNCH")

    def enter_pool(self) -> Passage:
        """From nothing through the launch hooks, or from service through the terminate hooks."""
        reused, resting = self.state == "InService", f"Warmed:{self.group.pool_state}"
        power = self.instance.begin_start()
        self._aim(resting)
        yield from self._pass("Warmed:Pending")
        transition, origin = (TERMINATING, "AutoScalingGroup") if reused else (LAUNCHING, "EC2")
        yield from self._hold("Warmed:Pending", transition, origin, "WarmPool")
        if self._abandoned:
            yield from self.terminate() if reused else self._fail_launch()
            return
        yield power
        if resting != "Warmed:Running":
            yield self.instance.begin_stop(hibernate=resting == "Warmed:Hibernated")
        self._enter(resting)

    def terminate(self, hooks: bool = True) -> Passage:
        prefix, origin = ("Warmed:", "WarmPool") if self.state.startswith("Warmed") else ("", "AutoScalingGroup")
        self._aim(f"{prefix}Terminated")
        yield from self._pass(f"{prefix}Terminating")
        if hooks:
            yield from self._hold(f"{prefix}Terminating", TERMINATING, origin, "EC2")
        yield self.instance.begin_terminate()
        self._enter("Terminated")
        self.group.members.remove(self)
        self._notify("TERMINATE")

    def enter_standby(self) -> Passage:
        self._aim("Standby")
        yield from self._pass("EnteringStandby")
        self._enter("Standby")

    def detach(self) -> Passage:
        self._aim("Detached")
        self.protected = False
        yield from self._pass("Detaching")
        self._enter("Detached")
        self.instance.tag("aws:autoscaling:groupName", None)
        self.group.members.remove(self)

    def _fail_launch(self) -> Passage:
        self._notify("LAUNCH_ERROR", "Instance failed to complete user's Lifecycle Action: it was abandoned")
        self.group.slow_launches()
        yield from self.terminate()

    def _hold(self, stem: str, transition: str, origin: str, destination: str) -> Passage:
        """Wait until every hook of the transition has ended, or one of them abandons."""
        actions = [Action(hook) for hook in self.group.hooks if hook.transition == transition]
        self._abandoned = False
        if not actions:
            return
        self.actions += actions
        self._enter(f"{stem}:Wait")
        for action in actions:
            fields = {"LifecycleActionToken": action.token, "Origin": origin, "Destination": destination}
            self.group.notify(self.group.messages.hook(transition, self.instance.id, action.hook.name, **fields))
        while self.open_actions() and not self._abandoned:
            yield min(action.deadline for action in self.open_actions()) - time.monotonic()
            for action in self.open_actions():
                if action.deadline <= time.monotonic():
                    self._close(action, "timeout")
            self._abandoned = any(action.abandons for action in actions)
        for action in self.open_actions():
            self._close(action, "cancelled")
        if transition == TERMINATING or not self._abandoned:
            yield from self._pass(f"{stem}:Proceed")

    def _pass(self, state: str) -> Passage:
        self._enter(state)
        if seconds := self.group.delays.get(state):
            yield seconds

    def _enter(self, state: str) -> None:
        self.state = state
        self._account.timeline.add(self.instance.id, f"{self.group.name}: {state}")

    def _aim(self, state: str) -> None:
        self.instance.imds.items[TARGET_STATE] = state

    def _notify(self, event: str, reason: str = "") -> None:
        self.group.notify(self.group.messages.notification(event, self.instance.id, reason, self.instance.zone))

    def _close(self, action: Action, outcome: str, by: str | None = None) -> None:
        action.by, action.ended, action.outcome = by, time.monotonic(), outcome
        answerer = f" by {by}" if by not in (None, self.instance.id) else ""
        self._account.timeline.add(self.instance.id, f"hook {action.hook.name}: {outcome}{answerer}")

    def _step(self) -> None:
        assert self._passage
        self._turn += 1
        turn, awaited = self._turn, next(self._passage, None)
        if isinstance(awaited, Future):
            awaited.add_done_callback(lambda _: self._account.later(0, lambda: self._resume(turn)))
        elif awaited is not None:
            self._account.later(awaited, lambda: self._resume(turn))

    def _resume(self, turn: int) -> None:
        if turn == self._turn:  # otherwise the wait that set this timer is over
            self._step()
            self.group.reconcile()
