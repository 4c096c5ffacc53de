import pytest

from tests.kg.factories import DirectoryFactory


@pytest.fixture(scope="session")
def factory(tmp_path_factory):
    return DirectoryFactory(tmp_path_factory.mktemp("kg"))
