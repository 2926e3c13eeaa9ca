import pytest

import beoskit as bk


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as the file table.csv."""

    def read(content, target="y", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return bk.read_dataset(path, target, **options)

    return read
