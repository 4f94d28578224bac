from pathlib import Path

from sync_project.planning import Project
from sync_project.planning.scaffold import template
from sync_project_tests.cli.scratch import run_command


def test_a_new_project_has_a_sound_example_and_keeps_its_passwords_private(tmp_path):
    assert run_command(tmp_path, "init", "new/project").returncode == 0
    root = tmp_path / "new/project"
    project = Project(root)
    assert [project.plan(script).name for script in project.scripts()] == ["shop"]
    assert (root / ".env").stat().st_mode & 0o777 == 0o600
    assert {".env", ".sync/"} <= set((root / ".gitignore").read_text().split())


def test_files_that_exist_are_kept_and_an_unignored_env_file_is_pointed_out(tmp_path):
    (tmp_path / "syncs").mkdir()
    for name in (".env", ".gitignore", "syncs/mine.sql"):
        (tmp_path / name).write_text("mine")
    result = run_command(tmp_path, "init")
    assert [(tmp_path / name).read_text() for name in (".env", ".gitignore")] == ["mine", "mine"]
    assert [path.name for path in (tmp_path / "syncs").iterdir()] == ["mine.sql"]
    assert "add to .gitignore: .env" in result.stdout
    assert (tmp_path / "workspace.yaml").exists()


def test_a_file_in_the_folders_place_gets_a_plain_message(tmp_path):
    (tmp_path / "taken").touch()
    result = run_command(tmp_path, "init", "taken")
    assert result.returncode == 1
    assert result.stderr.startswith("Cannot write taken") and result.stderr.count("\n") == 1


def test_the_repository_is_set_up_like_a_new_project():
    for name in ("workspace.yaml", "dagster.yaml"):
        assert (Path(__file__).parents[2] / name).read_bytes() == template(name)
