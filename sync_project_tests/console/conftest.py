import pytest

from sync_project_tests.console.shell import Shell


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)
