from orchestrator.node.quiet import Sockets
from orchestrator.node.topology import Core


def test_neighbours_include_the_trials_of_other_runs_on_the_host():
    ours, theirs = Sockets(), Sockets()
    first, second, third = ([Core(n, n, 0)] for n in range(3))
    with ours.presence(first) as trial:
        with ours.presence(second), theirs.presence(third):
            trial.count_neighbours(afresh=True)
            assert trial.neighbours == 2
        trial.count_neighbours(afresh=True)
        assert trial.neighbours == 0
