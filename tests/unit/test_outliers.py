"""`compare` on the rates of --deep."""

import json

import pytest

from accel_doctor.report.outliers import outliers
from tests.e2e.rig import doctor
from tests.machines import Machine
from tests.support.health import timed


@pytest.mark.parametrize(
    ("rates", "slow"),
    [
        ([260, 258, 262, 130], [3]),
        ([260, 258, 262, 261, 130, 20], [5, 4]),  # The worse one does not hide the other.
        ([260, 260, 260, 250], []),
        ([260, 260, 260, 400], []),
        ([150, 200, 250, 300, 350], []),
        ([260, 130], []),
    ],
)
def test_only_what_lies_far_below_the_rest_is_an_outlier(rates, slow):
    found = outliers({n: {("matmul", "A100"): (rate, 0)} for n, rate in enumerate(rates)})
    assert [one["report"] for outlier in found for one in outlier["slow"]] == slow


@pytest.fixture
def reports(tmp_path):
    """Both cards of node2 are slow, so its own report finds nothing."""
    rates = {"node0": 260, "node1": 256, "node2": 130, "node3": 263}
    for name, rate in rates.items():
        report = timed(Machine(), (rate + 1, 24), (rate, 24)).diagnose()
        (tmp_path / f"{name}.json").write_text(json.dumps(report))
    return tmp_path


def test_a_slow_node_is_the_odd_one(reports):
    result = json.loads(doctor("compare", "--json", reports).stdout)
    assert (result["differences"], result["odd"]) == ([], ["node2.json"])
    assert result["outliers"][0]["slow"] == [{"report": "node2.json", "index": 1, "value": 130}]


def test_the_chart_sets_it_against_the_median(reports):
    rows = doctor("compare", reports).stdout.splitlines()[-2:]
    assert [row.split() for row in rows] == [
        ["node2.json,", "GPU", "1", "130.0", "#" * 15],
        ["median", "of", "4", "258.0", "#" * 30],
    ]


def test_another_model_is_not_compared(reports):
    (reports / "node2.json").write_text(json.dumps(timed(Machine("T4"), (25, 6)).diagnose()))
    assert json.loads(doctor("compare", "--json", reports).stdout)["outliers"] == []
