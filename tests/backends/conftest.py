import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded_on_one_thread(monkeypatch):
    """The threaded kernels are slow to compile, so only the test of threads asks for them."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)
