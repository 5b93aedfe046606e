from fambench.records.keys import code_version


def test_a_code_version_covers_subfolders(tmp_path):
    def version(text):
        (tmp_path / "layer" / "inner" / "deep.py").write_text(text)
        code_version.cache_clear()
        return code_version("layer", package=tmp_path)

    (tmp_path / "layer" / "inner").mkdir(parents=True)
    (tmp_path / "layer" / "top.py").write_text("A = 1")
    assert version("B = 1") == version("B = 1") != version("B = 2")
