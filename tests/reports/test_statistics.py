import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from runner.reports.statistics import (
    TaskCounts,
    effective_size,
    mean_rate,
    pass_at_k,
    t_critical,
    wilson,
)

task_counts = st.integers(1, 8).flatmap(lambda n: st.builds(TaskCounts, st.integers(0, n), st.just(n)))


@pytest.mark.parametrize(("accepted", "judged"), [(0, 1), (1, 1), (0, 12), (7, 12), (12, 12), (431, 1000)])
def test_one_attempt_for_each_task_gives_scipys_wilson_interval(accepted, judged):
    size = effective_size([TaskCounts(int(task < accepted), 1) for task in range(judged)])
    expected = stats.binomtest(accepted, judged).proportion_ci(method="wilson")
    assert wilson(accepted / judged, size) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 9, 30, 999, 5000])
def test_critical_values_are_scipys(degrees):
    assert t_critical(degrees) == pytest.approx(stats.t.ppf(0.975, degrees))


@given(task_counts, st.integers(1, 8))
def test_pass_at_k_is_the_hypergeometric_chance_of_any_success(counts, k):
    k = min(k, counts.judged)
    assert pass_at_k(counts, k) == pytest.approx(stats.hypergeom.sf(0, counts.judged, counts.accepted, k))


def test_the_effective_size_follows_scipys_standard_error_of_the_task_means():
    accepted = [5, 4, 0, 1, 3, 5, 2, 0, 4, 4, 3, 2]
    attempts = [int(attempt < won) for won in accepted for attempt in range(5)]
    design_effect = (stats.sem([won / 5 for won in accepted]) / stats.sem(attempts)) ** 2
    expected = 60 / design_effect * (stats.t.ppf(0.975, 59) / stats.t.ppf(0.975, 11)) ** 2
    assert effective_size([TaskCounts(won, 5) for won in accepted]) == pytest.approx(expected)


def test_further_attempts_at_one_task_add_neither_weight_nor_much_certainty():
    uneven = [TaskCounts(40, 40), TaskCounts(0, 1), TaskCounts(0, 1), TaskCounts(0, 1)]
    assert mean_rate(uneven) == 0.25
    assert 4 <= effective_size(uneven) < 6


def test_repeating_the_same_outcomes_adds_no_certainty():
    assert effective_size([TaskCounts(50, 50)] * 3 + [TaskCounts(0, 50)] * 3) == pytest.approx(6)
    assert effective_size([TaskCounts(50, 50)] * 6) == pytest.approx(6)


@pytest.mark.parametrize("tasks", [5, 30])
def test_intervals_cover_the_truth_where_independent_ones_do_not(tasks):
    chance, trials, ours, naive = random.Random(7), 1500, 0, 0
    for _ in range(trials):
        rates = [chance.betavariate(0.3, 0.7) for _ in range(tasks)]
        drawn = [TaskCounts(sum(chance.random() < rate for _ in range(5)), 5) for rate in rates]
        rate = sum(counts.accepted for counts in drawn) / (5 * tasks)
        wide, narrow = wilson(rate, effective_size(drawn)), wilson(rate, 5 * tasks)
        ours += wide.low <= 0.3 <= wide.high
        naive += narrow.low <= 0.3 <= narrow.high
    assert ours / trials > 0.935
    assert naive / trials < 0.85
