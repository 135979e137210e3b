import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from mdpsolve.support.errors import naming_options

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def public_models():
    """The folder of other people's model files, which are not ours to ship."""
    folder = os.environ.get("MDPSOLVE_PUBLIC_MODELS")
    if not folder:
        pytest.skip("MDPSOLVE_PUBLIC_MODELS is not set")
    return Path(folder)


@pytest.fixture
def as_options():
    """Messages name the command line's options, not the library's keywords."""
    with naming_options():
        yield
