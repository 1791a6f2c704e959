"""A real Dask cluster of processes, on loopback."""

import os
import platform
import signal
import socket
import sys
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config

import trajecta as tj
from trajecta.inference import cluster, parallel

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")

VISITS = tj.datasets.simulate_parkinsons(40, random_state=1)
GAPPY = VISITS[["id", "month", "updrs2", "hamd"]].assign(
    hamd=VISITS["hamd"].mask(VISITS.index % 5 == 0)
)


def local_cluster(n_workers, **options):
    return distributed.LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Without a dashboard, the scheduler still serves its health check.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=50,
        **options,
    )


@pytest.fixture(scope="module")
def dask():
    with local_cluster(2) as started:
        yield started


@pytest.fixture
def address(dask):
    return dask.scheduler_address


def run(work, items):
    return parallel.map_tasks(work, items, n_jobs=None, label="Working", progress=False)


def n_tasks_done(dask):
    log = list(dask.scheduler.transition_log)
    return sum((step.start, step.finish) == ("processing", "memory") for step in log)


def glmm():
    short = tj.Sampling(2, 50, 50, max_r_hat=3, min_ess=1)
    formula = "updrs2 ~ month + hamd + (1 | id)"
    return tj.MultivariateGLMM(
        formula, time="month", sampling=short, engine="native", random_state=1
    )


def imputer():
    return tj.MultipleImputer(
        "native", n_imputations=3, n_iterations=2, subject="id", time="month", random_state=1
    )


def forecasts():
    return tj.cross_validate(glmm(), VISITS, n_folds=3).forecasts


def imputations():
    fitted = imputer().fit(GAPPY)
    return pd.concat([*fitted.completed_, *fitted.transform(GAPPY[:20])])


def pooled_fit():
    return pd.DataFrame(glmm().fit_imputed(GAPPY, imputer().fit(GAPPY).completed_).summary())


def updates():
    table = tj.datasets.simulate_cadasil(120, random_state=1)
    published = tj.PublishedModel({"Intercept": 8, "age": -0.19}, n=290)
    updater = tj.ModelUpdater(
        "change ~ age + egfr_7_34", published, n_imputations=3, engine="native", random_state=1
    )
    return updater.cross_validate(table, 4).predictions


@pytest.mark.parametrize(
    ("analysis", "n_tasks"), [(forecasts, 6), (imputations, 6), (pooled_fit, 6), (updates, 4)]
)
def test_results_are_identical_and_only_the_outer_loop_is_sent(dask, address, analysis, n_tasks):
    before = n_tasks_done(dask)
    with tj.cluster(address):
        there = analysis()
    pd.testing.assert_frame_equal(there, analysis(), check_exact=True)
    assert n_tasks_done(dask) - before == n_tasks


def test_even_one_task_runs_on_a_worker_and_its_own_loops_stay_there(address):
    def work(_):
        inner = parallel.map_tasks(
            lambda _: threading.get_ident(), range(4), n_jobs=4, label="", progress=False
        )
        return os.getpid(), set(inner) == {threading.get_ident()}

    with tj.cluster(address):
        [(pid, serial)] = run(work, [0])
    assert pid != os.getpid() and serial


def test_joblibs_own_dask_backend_is_honoured(address):
    with distributed.Client(address), parallel_config("dask"):
        assert os.getpid() not in run(lambda _: os.getpid(), range(3))


def test_errors_and_warnings_arrive_as_they_do_locally(address):
    def work(number):
        warnings.warn(f"caveat {number}", tj.SeparationWarning, stacklevel=1)
        if number == 1:
            raise tj.DataError("bad ages", "age", ["a", 7])

    with tj.cluster(address):
        with pytest.warns(tj.SeparationWarning) as caught, pytest.raises(tj.DataError) as raised:
            run(work, range(3))
        with warnings.catch_warnings(action="error"), pytest.raises(tj.SeparationWarning):
            run(work, [0])
    assert [str(warning.message) for warning in caught] == ["caveat 0", "caveat 1"]
    error = raised.value
    assert (str(error), error.column, error.rows) == ("bad ages", "age", ["a", 7])


def test_a_large_table_is_sent_without_a_warning(address):
    with tj.cluster(address), warnings.catch_warnings(action="error", category=UserWarning):
        assert run(len, [np.zeros(2_000_000)]) == [2_000_000]


def test_a_task_that_cannot_be_sent_is_an_error_and_not_a_hang(address):
    with tj.cluster(address), pytest.raises(tj.EngineError, match="pickle"):
        run(str, [*range(10), threading.Lock()])


def test_a_worker_killed_midway_changes_nothing(address, tmp_path, monkeypatch):
    from trajecta.evaluation import cross_validation

    expected, forecast_fold = forecasts(), cross_validation._forecast_fold
    killed = tmp_path / "killed"

    def die_once(*arguments):
        fold = forecast_fold(*arguments)
        if arguments[-1] == {"model": "joint", "fold": 1} and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return fold

    def map_tasks(_, jobs, **options):
        return parallel.map_tasks(lambda job: die_once(*job.args), jobs, **options)

    monkeypatch.setattr("trajecta.evaluation.refitting.map_tasks", map_tasks)
    with tj.cluster(address):
        pd.testing.assert_frame_equal(forecasts(), expected, check_exact=True)
    assert killed.exists()


def test_a_task_that_is_rerun_finds_its_generator_unused(address, tmp_path):
    killed = tmp_path / "killed"

    def work(rng):
        drawn = [rng.random(), rng.spawn(1)[0].random()]
        if not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return drawn

    with tj.cluster(address):
        there = run(work, np.random.default_rng(1).spawn(1))
    assert killed.exists()
    assert there == run(work, np.random.default_rng(1).spawn(1))


def test_a_task_that_kills_its_workers_is_an_error_and_not_a_hang(dask, address, monkeypatch):
    monkeypatch.setattr(dask.scheduler, "allowed_failures", 0)
    with tj.cluster(address), pytest.raises(tj.EngineError, match="workers died"):
        run(lambda _: os.kill(os.getpid(), signal.SIGKILL), [0])


def test_workers_with_other_versions_are_refused(address, monkeypatch):
    here = os.getpid()
    with tj.cluster(address), monkeypatch.context() as patch:  # as for a worker that joins later
        patch.setattr(cluster, "version", lambda name: "9.9")
        with pytest.raises(tj.EngineError, match=r"has trajecta .*Install trajecta 9\.9"):
            run(abs, [1])
    for stand_in, message in [
        (lambda name: "9.9" if os.getpid() == here else "0.0", r"has trajecta 0\.0"),
        (lambda name: "9.9" if os.getpid() == here else __import__("absent"), "does not have"),
    ]:
        monkeypatch.setattr(cluster, "version", stand_in)
        with pytest.raises(tj.EngineError, match=message), tj.cluster(address):
            pass
    monkeypatch.setattr(
        platform, "python_version_tuple", lambda: ("3", "1" if os.getpid() == here else "2")
    )
    with pytest.raises(tj.EngineError, match=r"Python 3\.2"), tj.cluster(address):
        pass


def test_a_cluster_without_workers_is_explained(monkeypatch):
    monkeypatch.setattr(cluster, "_WORKER_SECONDS", 0.1)
    with (
        local_cluster(0) as empty,
        pytest.raises(tj.EngineError, match=r"no workers.*dask worker"),
        tj.cluster(empty.scheduler_address),
    ):
        pass


@pytest.mark.parametrize("form", ["tcp://{}", "tls://{}", "htp://{}", "{}x"])
def test_an_unreachable_scheduler_is_explained(monkeypatch, form):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:  # bound, so that nothing else listens there
        unused.bind(("127.0.0.1", 0))
        address = form.format(f"127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(tj.EngineError, match="Cannot reach"), tj.cluster(address):
            pass


def test_missing_dask_and_an_empty_address_are_explained(address, monkeypatch):
    with pytest.raises(tj.SettingError, match="address"), tj.cluster(""):
        pass
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(tj.EngineError, match=r"pip install.*dask"), tj.cluster(address):
        pass
