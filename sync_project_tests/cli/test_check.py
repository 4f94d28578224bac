from harness.servers import CDC_PASSWORD


def test_check_prints_the_plan_and_the_ddl_and_writes_nothing(project):
    project.create_tables("a")
    project.write("shop")
    result = project.run("check")
    assert result.returncode == 0, result.stderr
    assert f"src.{project.source.name}.a -> dst.{project.target.name}.a" in result.stdout
    assert "CREATE TABLE" in result.stdout
    own = "SELECT tablename FROM pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema')"
    assert project.target.execute(own) == []


def test_a_wrong_password_fails_the_check_without_being_shown(project):
    project.write("shop")
    (project.root / ".env").write_text(f"SYNC_SECRET_SRC=not-{CDC_PASSWORD}\n")
    result = project.run("check", "shop")
    assert result.returncode == 1 and "cdc" in result.stderr
    assert CDC_PASSWORD not in result.stdout + result.stderr and "Traceback" not in result.stderr


def test_check_and_status_say_what_would_meet_the_interval(project):
    project.create_tables("a")
    project.source.execute("INSERT INTO a SELECT seq, '' FROM seq_3_to_50; ANALYZE TABLE a")
    project.write("shop")
    assert project.run("run", "--once").returncode == 0
    assert project.run("check").stderr == ""

    limits = "SET 'verify.interval' = '10 s'; SET 'scan.snapshot.rows-per-second' = '1';"
    project.write("shop", limits + "CREATE DATABASE dst.{target} AS DATABASE src.{source};")
    result, remedy = project.run("check"), "Set 'verify.interval' to '56 s'."
    assert result.returncode == 0 and "warning: Catalog src" in result.stderr and remedy in result.stderr
    assert remedy in project.run("status").stdout
