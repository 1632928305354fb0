import pytest
from vsa_kernel._dispatch import CUDNN


@pytest.fixture(autouse=True)
def cudnn_has_not_given_way():
    """Or the suite would pass under VSA_KERNEL_BACKEND=cudnn with `mma` doing the work."""
    yield
    assert not CUDNN.failures
