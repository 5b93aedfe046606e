import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from safetensors.torch import load_file

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"  # for the commands that tests start, which share the cores


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAMBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real CT samples are not beside this checkout")
    return SHARED_DATA


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return torch.device(request.param)


@pytest.fixture
def hub_weights():
    """From the hub's own cache. Only FAMBENCH_TEST_HUB=1 downloads them."""
    from huggingface_hub import hf_hub_download

    offline = not os.environ.get("FAMBENCH_TEST_HUB")
    try:
        path = hf_hub_download(
            "timm/resnet18.a1_in1k", "model.safetensors", local_files_only=offline
        )
    except OSError:
        pytest.skip("timm/resnet18.a1_in1k is not cached; FAMBENCH_TEST_HUB=1 downloads it")
    return load_file(path)
