"""An EC2 instance: a root directory, a loopback address and a running agent."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass
class Machine:
    """What an image needs to know of the instance that it runs on."""

    instance_id: str
    address: str
    hostname: str
    zone: str
    root: Path
    boot_id: str


class Image(Protocol):
    """The software of an instance, apart from muster."""

    def install(self, machine: Machine) -> None:
        """Lay files under the root, before the first boot of a disk."""

    def boot(self, machine: Machine) -> None:
        """Start what the image starts at every boot."""

    def power_off(self, machine: Machine) -> None:
        """End all of it abruptly, like pulling the plug."""
