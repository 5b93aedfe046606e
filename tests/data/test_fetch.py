import hashlib
import shutil
import threading
from dataclasses import replace
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest

from fambench.data.fetch import DOWNLOADS, fetch
from fambench.errors import InputError
from tests.data.samples import (
    BY_PATIENT,
    IMAGES,
    LESIONS,
    LUNGS,
    assert_is_the_sample,
    load,
    write_volumes,
)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Zenodo's three flat archives, served on loopback."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    served, requests, sha256 = tmp_path / "served", [], {}
    for name, stack in zip(DOWNLOADS["covid20"].sha256, (IMAGES, LUNGS, LESIONS), strict=True):
        folder = write_volumes(served / name.removesuffix(".zip"), "coronacases_{}.nii.gz", stack)
        (folder / "ReadMe.txt").write_text("Terms")
        shutil.make_archive(folder, "zip", folder)
        sha256[name] = hashlib.sha256((served / name).read_bytes()).hexdigest()

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=served)

        def log_message(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        download = replace(DOWNLOADS["covid20"], base_url=url, sha256=sha256)
        yield SimpleNamespace(download=download, folder=served, requests=requests)
        server.shutdown()


def test_what_is_fetched_loads_as_it_is(mirror, tmp_path):
    fetch(mirror.download, tmp_path / "new" / "covid20")
    assert_is_the_sample(load(tmp_path / "new" / "covid20"), lungs=True, patients=BY_PATIENT)


def test_a_second_fetch_restores_files_without_downloading(mirror, tmp_path):
    out = tmp_path / "out"
    fetch(mirror.download, out)
    (out / "Lung_Mask/coronacases_1.nii.gz").unlink()
    (out / "Lung_Mask/ReadMe.txt").write_text("Mine")
    fetch(mirror.download, out)
    assert len(mirror.requests) == 3
    assert (out / "Lung_Mask/ReadMe.txt").read_text() == "Mine"
    assert_is_the_sample(load(out), lungs=True, patients=BY_PATIENT)


def test_a_wrong_checksum_keeps_nothing_of_that_archive(mirror, tmp_path):
    (mirror.folder / "Lung_Mask.zip").write_bytes(b"something else")
    with pytest.raises(InputError, match=r"Lung_Mask\.zip does not match its SHA-256"):
        fetch(mirror.download, tmp_path / "out")
    assert not list((tmp_path / "out").rglob("Lung_Mask*"))


def test_a_missing_archive(mirror, tmp_path):
    (mirror.folder / "Lung_Mask.zip").unlink()
    with pytest.raises(InputError, match=r"Lung_Mask\.zip could not be downloaded.*404.*try again"):
        fetch(mirror.download, tmp_path / "out")


def test_the_checksums_and_licence_are_the_published_ones(shared_data):
    published = (shared_data / "README.md").read_text().splitlines()
    download = DOWNLOADS["covid20"]
    for name, sha256 in download.sha256.items():
        assert any(name in line and sha256 in line for line in published)
    assert "CC BY-NC-SA" in download.terms
