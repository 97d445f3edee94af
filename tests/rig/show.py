"""What the demos share: chapters, claims that are checked, and the verdict."""

import contextlib
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rig.timeline import Timeline
from rig.world import World

# It gets the world, a scratch directory, and a stack for whatever must be closed once the instances are gone.
Story = Callable[[World, Path, contextlib.ExitStack], None]


def check(condition: object, claim: str) -> None:
    if not condition:
        raise AssertionError(f"this did not hold: {claim}")
    print(f"      ok  {claim}", flush=True)


def chapter(title: str) -> None:
    print(f"\n== {title}", flush=True)


def perform(story: Story) -> int:
    """Run it with a live timeline, and return an exit status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started, problems = time.monotonic(), []

    with (
        tempfile.TemporaryDirectory(prefix="muster-demo-") as directory,
        World(timeline=Timeline(live=True)) as world,
        contextlib.ExitStack() as stack,
    ):
        try:
            story(world, Path(directory), stack)
        except AssertionError as error:
            problems = [world.report(lines=15), str(error)]
        finally:
            problems += world.shut_down()

    print("\n".join(["", *problems, f"{'FAILED' if problems else 'Passed'} in {time.monotonic() - started:.0f} s."]))
    return 1 if problems else 0
