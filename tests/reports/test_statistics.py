import itertools
import random

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from runner.reports.statistics import (
    TaskCounts,
    effective_size,
    holm,
    mean_interval,
    pass_at_k,
    sign_flip_p,
    t_critical,
    wilson,
)

task_counts = st.integers(1, 8).flatmap(lambda n: st.builds(TaskCounts, st.integers(0, n), st.just(n)))
gaps = st.tuples(task_counts, task_counts).map(lambda pair: pair[0][0] / pair[0][1] - pair[1][0] / pair[1][1])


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


@given(st.lists(gaps, min_size=2, max_size=9))
def test_the_paired_test_is_scipys_exact_permutation_test(differences):
    exact = numpy.round(numpy.array(differences) * 840)
    expected = stats.permutation_test((exact,), numpy.sum, permutation_type="samples", n_resamples=numpy.inf)
    assert sign_flip_p(differences) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(("wins", "losses"), [(6, 0), (9, 3), (20, 20), (260, 200)])
def test_with_single_attempts_the_paired_test_is_mcnemars(wins, losses):
    differences = [1.0] * wins + [-1.0] * losses + [0.0] * 17
    assert sign_flip_p(differences) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


def test_the_interval_of_a_difference_is_scipys():
    first, second = [1, 0.8, 0.6, 1, 0.2, 0.4], [0.6, 0.8, 0.2, 0.4, 0.4, 0]
    found = mean_interval([a - b for a, b in zip(first, second, strict=True)])
    assert found == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()))
    assert mean_interval([0.5, 0.5, 0.5]) is None


@given(st.lists(st.floats(0, 1), max_size=5))
def test_holms_adjustment_is_the_closed_test_of_bonferroni(p_values):
    places = range(len(p_values))
    subsets = [each for size in places for each in itertools.combinations(places, size + 1)]
    expected = [
        max(min(1, len(each) * min(p_values[i] for i in each)) for each in subsets if place in each)
        for place in places
    ]
    assert holm(p_values) == pytest.approx(expected)


def test_the_effective_size_follows_scipys_standard_error_of_the_task_means():
    accepted = [5, 4, 0, 1, 3, 5, 2, 0, 4, 4, 3, 2]
    attempts = [int(attempt < won) for won in accepted for attempt in range(5)]
    design_effect = (stats.sem([won / 5 for won in accepted]) / stats.sem(attempts)) ** 2
    expected = 60 / design_effect * (stats.t.ppf(0.975, 59) / stats.t.ppf(0.975, 11)) ** 2
    assert effective_size([TaskCounts(won, 5) for won in accepted]) == pytest.approx(expected)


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
