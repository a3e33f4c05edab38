"""A test is searched in a child, and pytest still hears of all that it should."""

import pytest

# Naming this gives each run a fork.
FORKS = pytest.mark.parametrize("held", ["None", "__import__('hashlib').md5()"], ids=["", "forked"])


def test_a_refused_test_fails_if_it_is_marked_and_else_runs_once(project):
    project.write("""
        def append(name):
            with open(name, "a") as file:
                file.write(".")

        async def test_unmarked():
            append("unmarked")

        @pytest.mark.hocket
        async def test_marked():
            append("marked")
    """)
    result = project.run("--hocket-all")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*test_unmarked: Not explored*the real path*unmarked at test_it*"])
    assert (project.path / "unmarked").read_text() == "."
    assert not (project.path / "marked").exists()


def test_a_path_is_allowed_from_the_rootdir(project, monkeypatch):
    project.pytester.makeini("[pytest]\nhocket_allow =\n  out\n  true")
    project.write("""
        @pytest.mark.hocket(runs=3)
        async def test_it(pytestconfig):
            import subprocess
            (pytestconfig.rootpath / "out").touch()
            subprocess.run(["true"], check=True)
    """)
    monkeypatch.chdir(project.pytester.mkdir("elsewhere"))
    project.run("..").assert_outcomes(passed=1)
    assert (project.path / "out").exists()


def test_a_warm_cache_is_still_warm_for_a_later_test(project):
    project.write("""
        get_pool = __import__("functools").lru_cache(lambda name: [name])
        MAIN = get_pool("main")

        async def test_first():
            get_pool("replica")
            await count_up(2)

        def test_later():
            assert get_pool("main") is MAIN and get_pool.cache_info().currsize == 2
    """)
    project.run("--hocket-all").assert_outcomes(passed=2)


@FORKS
@pytest.mark.parametrize("capture", ["fd", "sys"])
def test_a_failure_shows_the_output_log_and_variables_of_one_run(project, held, capture):
    project.write(f"""
        import logging, sqlite3
        HELD = {held}

        @pytest.mark.hocket
        async def test_it(tmp_path, record_property):
            sqlite3.connect(tmp_path / "db").execute("create table t (a)")
            total = await count_up(2)
            print("printed", total, HELD and "")
            logging.error("logged %s", total)
            record_property("total", total)
            assert total == 2
    """)
    result = project.run(f"--capture={capture}", "--showlocals", "--junitxml=report.xml")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["> * assert total == 2", "E * assert 1 == 2", "total * = 1"])
    for text in ("printed", "logged"):
        assert [
            f"{text} 1" in it for it in result.outlines if f"{text} " in it and '"' not in it
        ] == [True]
    assert 'name="total" value="1"' in (project.path / "report.xml").read_text()


@FORKS
def test_marks_skips_and_warnings_come_back(project, held):
    project.write(f"""
        pytestmark = pytest.mark.hocket(runs=5)
        HELD = {held}

        async def test_marks_itself(request):
            request.applymarker(pytest.mark.xfail(raises=KeyError))
            raise KeyError(HELD)

        async def test_skips():
            pytest.skip(f"not here {{HELD and ''}}")

        async def test_warns():
            __import__("warnings").warn(f"careful {{HELD and ''}}")
            await count_up(2)
    """)
    project.run().assert_outcomes(xfailed=1, skipped=1, passed=1, warnings=1)


def test_a_crash_fails_its_test_and_not_the_session(project):
    project.write("""
        @pytest.mark.hocket
        async def test_crashes():
            __import__("ctypes").string_at(0)

        def test_later():
            pass
    """)
    result = project.run()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*Segmentation fault) at test_it.py*"])


def test_a_real_folder_that_is_called_tmp_path_is_not_emptied(project):
    (project.pytester.mkdir("work") / "precious").touch()
    project.write("""
        @pytest.mark.hocket
        @pytest.mark.parametrize("tmp_path", [__import__("pathlib").Path("work").absolute()])
        async def test_it(tmp_path):
            pass
    """)
    project.run().assert_outcomes(passed=1)
    assert (project.path / "work/precious").exists()


def test_a_later_test_sees_what_one_left_with_pytest(project):
    project.write("""
        async def test_first(pytestconfig):
            pytestconfig.left = 1

        def test_later(pytestconfig):
            assert pytestconfig.left
    """)
    project.run("--hocket-all").assert_outcomes(passed=2)


def test_a_failing_input_is_listed_once(project):
    project.write("""
        from hypothesis import given, strategies

        @pytest.mark.hocket(runs=2)
        @given(strategies.integers(0, 50))
        async def test_it(number):
            assert number < 9
    """)
    assert project.run().stdout.str().count("  test_it.py::test_it: ") == 1
