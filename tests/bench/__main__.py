"""Runs the chosen subjects and prints the table. A missed goal is reported; only a broken measure is a failure."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.figures import Figure, Measure
from bench.fleet import latency
from bench.report import table

# The stages run in turn, and the lanes of a stage side by side. A lane is one process, whose subjects share a cluster.
# The first two stages have what counts calls, memory or CPU time, or mostly waits. The rest need the machine.
STAGES = [
    [["failover", "voter"], ["idle"], ["joule-idle"], ["joule-joins"]],
    [["cold"], ["scale"]],
    [["joule-bursts"]],
    [["size", "simulator"]],
    [["joins", "departures"]],
    [["backup"]],
]
SUBJECTS = [name for stage in STAGES for lane in stage for name in lane]
BESIDE = {"joins": ["joule-joins", "joule-bursts"], "idle": ["joule-idle"]}
ISOLATE = Path(__file__).with_name("isolate.sh")


class Run:
    def __init__(self) -> None:
        self.figures: list[Figure] = []
        self.failed: list[str] = []
        self._began = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def say(self, text: object) -> None:
        print(f"{self.seconds:5.0f} s  load {os.getloadavg()[0]:4.1f}  {text}\n", end="", flush=True)

    def measure(self, chosen: set[str]) -> None:
        for stage in STAGES:
            with ThreadPoolExecutor(len(stage)) as lanes:
                list(lanes.map(self._lane, [[name for name in lane if name in chosen] for lane in stage]))

    def _lane(self, names: list[str]) -> None:
        """After a failure, the subjects that are left get a new process."""
        while names:
            current, command = names[0], [str(ISOLATE), sys.executable, "-m", "bench.subjects", *names]
            with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
                for news in map(json.loads, process.stdout or []):
                    if "begins" in news:
                        current = news["begins"]
                        self.say(f"Measuring {current}.")
                    else:
                        figure = Figure(Measure[news.pop("measure")], **news)
                        self.figures.append(figure)
                        self.say(figure)
            if process.returncode:
                self.failed.append(current)
                self.say(f"The subject {current} FAILED.")
            names = names[names.index(current) + 1 :]


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release()}"
    )


def choose() -> set[str]:
    parser = argparse.ArgumentParser("make bench")
    parser.add_argument("subjects", nargs="*", metavar="SUBJECT", help=f"of {', '.join(SUBJECTS)}; all by default")
    named, checkout = set(parser.parse_args().subjects), os.environ.get("BENCH_JOULE")
    joules = {name for name in SUBJECTS if name.startswith("joule-")}
    if unknown := named - set(SUBJECTS):
        parser.error(f"there is no subject {unknown.pop()}; choose from {', '.join(SUBJECTS)}")
    if not checkout:
        if named & joules:
            parser.error("Joule's subjects need JOULE=/path/to/a/checkout")
        return named or set(SUBJECTS) - joules
    if not Path(checkout, "joule/daemon.py").exists():
        parser.error(f"{checkout} is no checkout of Joule: it lacks joule/daemon.py")
    return named.union(*(BESIDE.get(name, []) for name in named)) or set(SUBJECTS)


def main() -> None:
    chosen, (least, most) = choose(), latency()
    os.sync()  # or the pages of a binary that was just linked would count as its dirty memory
    run, load = Run(), os.getloadavg()[0]
    run.measure(chosen)
    print(f"\n{table(run.figures)}\n\nEach AWS call took {1000 * least:g} to {1000 * most:g} ms. {machine()}.")
    print(f"The run took {run.seconds / 60:.1f} minutes, and the load average was {load:.1f} at its start.")
    if run.failed:
        raise SystemExit(f"\nThese subjects failed, as told above, so do not rely on them: {', '.join(run.failed)}")


if __name__ == "__main__":
    main()
