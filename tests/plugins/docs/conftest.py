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
def manual(connect, folder):
    """`async with manual(files) as client`: a gateway that mounts those files as `manual`."""

    def mounted(files):
        folder(files)
        return connect('plugins = []\n[mounts.manual]\nplugin = "docs"\nsettings = { path = "manual" }')

    return mounted
