"""The unit tests, cross-built and run under qemu-user."""

import pytest

from guest import build_for, must_build


@pytest.mark.parametrize("arch", ["arm64", "s390x"])
def test_unit_tests_pass(arch):
    result = must_build("meson", "test", "-C", build_for(arch), "--no-rebuild", "--print-errorlogs",
                        "--timeout-multiplier=4")
    assert " OK " in result.stdout
