from orchestrator.model.case import Case
from orchestrator.model.task import Task
from orchestrator.node.messages import pickle_shard, unpickle_shard


def test_a_shard_arrives_with_every_field_and_type():
    case = Case.of("b", '{"n":1}', "cuda", 2, ("slow",))
    shard = [Task(case, "h100", 3, 4, 0.5, frozenset({"base"}), True, True), Task(case, "xeon", 0)]
    assert repr(unpickle_shard(pickle_shard(shard))) == repr(shard)
