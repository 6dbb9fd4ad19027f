import json

from orchestrator.cli.plan import plan


def test_plan_cuts_a_huge_param_and_can_list_one_case(tmp_path, capsys):
    spec = tmp_path / "spec.yaml"
    grid = {"blob": ["x" * 5000], "n": [1, 2]}
    spec.write_text(json.dumps({"benchmark": "bench.py:bench", "cases": [{"grid": grid}]}))
    (tmp_path / "bench.py").touch()
    plan(spec)
    line = capsys.readouterr().out.splitlines()[2]
    assert line.endswith("x... n=2")
    assert len(line) < 300

    plan(spec, cases=[line[:8]], as_json=True)
    assert json.loads(capsys.readouterr().out)["params"] == {"blob": "x" * 5000, "n": 2}
