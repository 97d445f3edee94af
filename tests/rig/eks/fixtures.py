"""The pytest plugin."""

from collections.abc import Iterator

import pytest

from rig.eks.cluster import Eks
from rig.eks.webhook import ControlPlanes
from rig.world import World


@pytest.fixture(scope="session")
def eks_control_planes(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ControlPlanes]:
    planes = ControlPlanes(tmp_path_factory.mktemp("eks"))
    yield planes
    planes.close()


@pytest.fixture
def eks(eks_control_planes: ControlPlanes, world: World) -> Iterator[Eks]:
    cluster = Eks(world, eks_control_planes)
    yield cluster
    cluster.close()
