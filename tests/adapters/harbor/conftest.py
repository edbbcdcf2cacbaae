import pytest

from tests.adapters.harbor.task_folders import build_image, containers_of
from tests.isolation.sandbox.marks import needs_sandbox


@pytest.fixture(scope="session")
def base_image(tmp_path_factory):
    yield from build_image(tmp_path_factory.mktemp("image"))


@pytest.fixture
def image(base_image, here):
    """An image with a shell. The test must leave no container of it."""
    yield base_image
    assert containers_of(base_image) == []


@pytest.fixture(params=["podman", pytest.param("bubblewrap", marks=needs_sandbox)])
def place(request, here):
    """The image, and then none."""
    return request.getfixturevalue("image") if request.param == "podman" else None
