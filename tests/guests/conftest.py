"""Each guest boots when a test first asks for it, and serves the rest of the run. Leave it as you
found it."""

import pytest

import distribution
from guest import Guest


def pytest_collection_modifyitems(items):
    """The s390x guest is dear even when idle, so its tests come last."""
    def needs_s390x(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        return "s390x" in item.fixturenames or parameters.get("foreign") == "s390x"

    items.sort(key=needs_s390x)


@pytest.fixture(scope="session")
def arm64(tmp_path_factory):
    """A Neoverse N1 with an emulated PMU, and busybox."""
    with Guest("arm64", tmp_path_factory.mktemp("arm64"), "2,sockets=2") as guest:
        yield guest


@pytest.fixture(scope="session")
def s390x(tmp_path_factory):
    """Big-endian, with busybox."""
    with Guest("s390x", tmp_path_factory.mktemp("s390x"), "2") as guest:
        yield guest


@pytest.fixture(scope="session")
def amd64(tmp_path_factory):
    """Two sockets of two dies, with systemd as PID 1. No tacho service runs."""
    with Guest("amd64", tmp_path_factory.mktemp("amd64"), "4,sockets=2,dies=2,cores=1") as guest:
        yield guest


@pytest.fixture(params=["arm64", "s390x"])
def foreign(request):
    """Runs a test in each guest of another architecture."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    return distribution.clone(tmp_path_factory.mktemp("git"))


@pytest.fixture(scope="session")
def package(checkout, tmp_path_factory):
    """The Debian package, built from the archive that "meson dist" makes."""
    source = distribution.unpacked_archive(checkout, tmp_path_factory.mktemp("dist"))
    return distribution.debian_package(source)
