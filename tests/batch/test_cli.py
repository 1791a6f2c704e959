import json
import re
import subprocess
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import trajecta_rscripts
from trajecta.batch.cli import app
from trajecta.errors import DataError
from trajecta_bridge import RStatus, own_library, package_version
from trajecta_bridge.pool import stop_idle_workers


def trajecta(*arguments):
    return CliRunner().invoke(app, arguments)


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.fixture
def replace_demo(monkeypatch):
    return lambda run_demo: monkeypatch.setitem(
        sys.modules, "trajecta.batch.demo", SimpleNamespace(run_demo=run_demo)
    )


@pytest.fixture
def no_r(monkeypatch):
    monkeypatch.setattr("trajecta.inference.engines.status", lambda: RStatus(None, "No R."))


def test_version():
    assert trajecta("--version").stdout == f"trajecta {version('trajecta')}\n"


def test_help_imports_nothing_heavy():
    printed = python(
        "import sys; from trajecta.batch.cli import app\n"
        "app(['--help'], standalone_mode=False)\n"
        "print({'numpy', 'pandas', 'numba', 'rpy2'} & set(sys.modules))"
    ).stdout
    assert "install-r" in printed
    assert printed.endswith("set()\n")


@pytest.mark.parametrize(
    ("options", "printed"),
    [([], "auto-1"), (["--engine", "native", "--seed", "5"], "native-5")],
)
def test_demo_passes_its_options_on_and_prints_the_paths(replace_demo, options, printed):
    replace_demo(lambda out, engine, random_state: [out / f"{engine}-{random_state}"])
    result = trajecta("demo", "--out", "results", *options)
    assert (result.exit_code, result.stdout) == (0, f"{Path('results', printed)}\n")


@pytest.mark.parametrize("option", [("--engine", "stan"), ("--seed", "-1")])
def test_demo_refuses_a_bad_option(option):
    result = trajecta("demo", "--out", "results", *option)
    assert result.exit_code == 2
    assert option[0] in result.stderr


@pytest.mark.parametrize("error", [DataError, PermissionError])
def test_expected_errors_become_one_line(replace_demo, error):
    def fail(out, **settings):
        raise error("It failed.\nDo this.")

    replace_demo(fail)
    result = trajecta("demo", "--out", "results")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr == "Error: It failed. Do this.\n"


def test_tracebacks_hide_local_variables(tmp_path):
    script = tmp_path / "crash.py"  # rich shows variables only for code that is in a file
    script.write_text(
        "from trajecta.batch.cli import app\n"
        "@app.command()\n"
        "def crash():\n"
        "    patient = 'doe'.upper()\n"
        "    1 / 0\n"
        "app(['crash'])\n"
    )
    printed = python(f"import runpy; runpy.run_path({str(script)!r})").stderr
    assert "ZeroDivisionError" in printed
    assert "DOE" not in printed


def test_doctor_without_r_says_how_to_get_it(no_r):
    result = trajecta("doctor")
    assert result.exit_code == 0
    assert re.search(r"^native +works .*numba \d", result.stdout, re.M)
    for engine in "mixak", "mice":
        assert re.search(rf"^{engine} +missing +No R\. .*`make r`", result.stdout, re.M)


@pytest.mark.r("mice")
def test_doctor_gives_versions():
    assert re.search(r"^mice +works +mice \d\S+, R \d", trajecta("doctor").stdout, re.M)


@pytest.mark.r
def test_a_missing_package_comes_with_its_remedy(monkeypatch):
    monkeypatch.setattr("trajecta.inference.engines.package_version", lambda name: None)
    assert re.search(r"^mixak +missing .*`trajecta install-r`", trajecta("doctor").stdout, re.M)
    assert 'install.packages("renv")' in trajecta("install-r").stderr


def test_install_r_without_r_says_how_to_get_it(no_r):
    result = trajecta("install-r")
    assert result.exit_code == 1
    assert "`make r`" in result.stderr


@pytest.fixture
def mirror_profile(tmp_path, monkeypatch):
    """Lock one tiny package, serve it from a folder, and name that mirror in the R profile."""
    source, mirror = tmp_path / "tiny", tmp_path / "mirror"
    packages = mirror / "src" / "contrib"
    packages.mkdir(parents=True)
    source.mkdir()
    description = "Package: tiny\nVersion: 1.2\n"
    (source / "DESCRIPTION").write_text(description)
    (source / "NAMESPACE").touch()
    (packages / "PACKAGES").write_text(description)
    with tarfile.open(packages / "tiny_1.2.tar.gz", "w:gz") as archive:
        archive.add(source, "tiny")

    record = {"Package": "tiny", "Version": "1.2", "Source": "Repository"}
    lockfile = tmp_path / "renv.lock"
    lockfile.write_text(json.dumps({"R": {"Version": "4.5.3"}, "Packages": {"tiny": record}}))
    monkeypatch.setattr(trajecta_rscripts, "lockfile", lambda: lockfile)

    profile = tmp_path / "profile.R"
    profile.write_text(f'options(repos = c(CRAN = "file://{mirror}"))\n')
    monkeypatch.setenv("R_PROFILE_USER", str(profile))
    monkeypatch.setenv("R_USER_DATA_DIR", str(tmp_path / "user data"))
    monkeypatch.setenv("R_USER_CACHE_DIR", str(tmp_path / "user cache"))
    stop_idle_workers()
    yield profile
    stop_idle_workers()


@pytest.mark.r("renv")
def test_install_r_restores_the_lock_where_workers_look(mirror_profile, tmp_path):
    assert package_version("tiny") is None
    assert trajecta("install-r").exit_code == 0
    assert package_version("tiny") == "1.2"
    assert own_library().is_relative_to(tmp_path)
    assert (own_library() / "tiny").is_dir()


@pytest.mark.r("renv")
def test_install_r_reports_a_failure(mirror_profile):
    trajecta_rscripts.lockfile().write_text("not a lock file")
    result = trajecta("install-r")
    assert result.exit_code == 1
    assert "were not installed" in result.stderr


def test_the_conda_environment_has_the_locked_versions():
    lockfile = trajecta_rscripts.lockfile()
    locked = {
        name.lower(): record["Version"].replace("-", "_")
        for name, record in json.loads(lockfile.read_text())["Packages"].items()
    }
    environment = (Path(__file__).parents[2] / "environment.yml").read_text()
    assert dict(re.findall(r"- r-(\S+)==(\S+)", environment)) | {"mixak": "5.8"} == locked
