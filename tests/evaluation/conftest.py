import pytest

from boldsmith import simulate


@pytest.fixture(scope="session")
def train():
    return simulate(90, seed=1)


@pytest.fixture(scope="session")
def holdout():
    return simulate(80, seed=2)


@pytest.fixture(scope="session")
def unseen():
    return simulate(80, seed=3)
