import pytest


@pytest.fixture
def folder(tmp_path):
    """`folder(files)` writes text or bytes under manual/, and gives that folder."""

    def write(files):
        root = tmp_path / "manual"
        root.mkdir(exist_ok=True)
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return root

    return write


@pytest.fixture
def manual(serve_plugin, folder):
    """`async with manual(files) as client`: a gateway that mounts those files as `manual`."""

    def mounted(files):
        return serve_plugin("docs", {"path": folder(files)}, name="manual")

    return mounted
