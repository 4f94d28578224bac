from harness.waiting import wait_until


def test_the_exit_code_tells_whether_all_is_equal_and_the_output_names_the_keys(project):
    project.create_tables("a")
    project.write("shop")
    before = project.run("verify")
    assert before.returncode == 1 and "not been copied" in before.stdout and "--repair" not in before.stderr
    assert project.run("run", "--once").returncode == 0

    project.target.execute("UPDATE a SET body = 'One' WHERE id = 1")
    found = project.run("verify")
    assert found.returncode == 1 and "different: id = 1 (in body)" in found.stdout
    assert "--repair" in found.stderr

    mended = project.run("verify", "shop", "--repair")
    assert mended.returncode == 0 and mended.stdout.endswith("Equal, 2 rows.\n")


def test_a_repair_beside_a_following_run_says_once_that_it_waits(project):
    project.create_tables("a", "b")
    project.write("shop")
    with project.started("run") as following:
        wait_until(lambda: following.said().count("Copied") == 2)
        project.target.execute("DELETE FROM a; DELETE FROM b")
        mended = project.run("verify", "--repair")

    assert mended.returncode == 0 and mended.stdout.count("Waiting for the worker") == 1
