import pytest
from pykeen.datasets import UMLS


@pytest.fixture(scope="session")
def umls_dataset():
    return UMLS()
