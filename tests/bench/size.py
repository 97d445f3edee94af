"""The size of the binary as it is packaged."""

import subprocess
import tempfile
from pathlib import Path

from bench.figures import Figure, Measure
from rig.aws.agent import default_binary


def measure() -> Figure:
    with tempfile.TemporaryDirectory() as directory:
        stripped = Path(directory, "muster")
        subprocess.run(["strip", "-o", stripped, default_binary()], check=True, timeout=60)
        subprocess.run([stripped, "--version"], check=True, capture_output=True, timeout=60)
        return Figure(Measure.SIZE, stripped.stat().st_size / 1000)
