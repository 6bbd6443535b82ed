"""Each test here is a claim of one kind, and passes on what it measured."""

import pytest

from verification import claims


@pytest.fixture(autouse=True)
def claim(request):
    kinds = [mark.name for mark in request.node.iter_markers() if mark.name in claims.KINDS]
    assert kinds, f"Mark the test as one of {', '.join(claims.KINDS)}"
    claims.measured.clear()
    yield
    request.node.user_properties.append(("measured", list(claims.measured.values())))
