import pytest

from adesn.service.base.limits import Limits
from adesn.service.datasets.reading import ReadOptions, read_table


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as an upload; keywords are its options."""

    def read(content, limits=None, **options):
        path = tmp_path / "upload"
        path.unlink(missing_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), Limits(**limits or {}))

    return read
