"""The pytest plugin."""

from collections.abc import Iterator

import pytest

from rig.kube import ServerPool
from rig.microk8s.image import MicroK8s
from rig.timeline import Timeline


@pytest.fixture(scope="session")
def api_servers(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ServerPool]:
    pool = ServerPool(tmp_path_factory.mktemp("kube"))
    pool.warm()
    yield pool
    pool.close()


@pytest.fixture
def microk8s(api_servers: ServerPool, timeline: Timeline) -> Iterator[MicroK8s]:
    image = MicroK8s(api_servers, timeline)
    yield image
    image.close()
