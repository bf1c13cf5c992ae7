import subprocess
from pathlib import Path

import pytest
from server import Server
from support import read


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VOXFEED_CACHE_DIR", str(tmp_path / ".cache"))


@pytest.fixture
def server(in_own_folder):
    with Server() as server:
        yield server
        server.shutdown()


@pytest.fixture
def refusal(capfd):
    """Gives the message of a read that must fail."""

    def message(path, *flags):
        with pytest.raises(subprocess.CalledProcessError) as failure:
            read(path, *flags)
        assert failure.value.returncode == 1
        return capfd.readouterr().err.replace(str(Path(path).absolute().parent), "")

    return message
