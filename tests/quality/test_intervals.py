import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import ndcg_score, roc_auc_score

from wattrun.errors import InputError
from wattrun.quality.intervals import estimate, interval, is_worse
from wattrun.quality.metrics import load_metric
from wattrun.store.location import Location


def metric(name):
    return load_metric(name, Location)


def sample(name, rows, random):
    """Labels, answers and groups from a population whose metric is known."""
    truth, noise = random.normal(size=(2, rows))
    if name in ("accuracy", "f1"):
        return (truth > 0) * 1, ((truth > 0) ^ (random.random(rows) < 0.1)) * 1, None
    if name == "roc_auc":
        return (truth > 0) * 1, (truth > 0) + noise, None
    if name == "ndcg@10":
        return np.arange(rows) % 2.0, np.arange(rows) % 2 + noise, np.arange(rows) // 2
    return truth, truth + noise, None


WINS = stats.norm.cdf(2**-0.5)
TRUE = {
    "accuracy": 0.9,
    "f1": 0.9,
    "roc_auc": WINS,
    "mae": (2 / np.pi) ** 0.5,
    "rmse": 1,
    "spearman": 6 / np.pi * np.arcsin(2**-0.5 / 2),
    "ndcg@10": WINS + (1 - WINS) / np.log2(3),
}


def coverage(name, rows, times):
    random, scored = np.random.default_rng(1), metric(name)
    bounds = [interval(scored, estimate(scored, *sample(name, rows, random))) for _ in range(times)]
    return np.mean([low <= TRUE[name] <= high for low, high in bounds])


def test_intervals_cover_the_true_value_95_times_in_100():
    assert coverage("ndcg@10", 300, 400) == pytest.approx(0.95, abs=0.03)


@pytest.mark.opt_in
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("name", "rows"), [*((name, 300) for name in TRUE), ("rmse", 100_000)])
def test_every_metrics_interval_covers_the_true_value(name, rows):
    print(f"{name}, {rows} rows: {(covered := coverage(name, rows, 200)):.3f}")
    assert covered == pytest.approx(0.95, abs=0.04)


def test_many_rows_are_not_all_drawn_and_still_give_the_textbook_interval():
    scored = metric("accuracy")
    one = estimate(scored, *sample("accuracy", 200_000, np.random.default_rng(0)))
    low, high = interval(scored, one)
    assert high - low == pytest.approx(2 * 1.96 * (0.9 * 0.1 / 200_000) ** 0.5, rel=0.15)


def test_a_perfect_score_on_few_rows_is_not_certain():
    scored, labels = metric("accuracy"), np.arange(20) % 2
    wilson = stats.binomtest(20, 20).proportion_ci(method="wilson")
    assert interval(scored, estimate(scored, labels, labels, None)) == pytest.approx(tuple(wilson))


@pytest.mark.parametrize(("lost", "won"), [(1, 0), (4, 0), (12, 0), (30, 25), (40, 15)])
def test_worse_agrees_with_mcnemars_exact_test(lost, won):
    labels, best, other = np.ones((3, 800), int)
    best[:80] = other[won:80] = other[100 : 100 + lost] = 0
    scored = metric("accuracy")
    found = is_worse(scored, *(estimate(scored, labels, answers, None) for answers in (other, best)))
    assert found == (stats.binomtest(won, lost + won).pvalue < 0.05)


@pytest.mark.parametrize("top", [1, 3, 10])
def test_ndcg_is_scikit_learns_even_with_ties(top):
    relevance, scores = np.random.default_rng(top).integers(4, size=(2, 50, 6)).astype(float)
    found = estimate(metric(f"ndcg@{top}"), relevance.ravel(), scores.ravel(), np.arange(300) // 6)
    assert found.value == pytest.approx(ndcg_score(relevance, scores, k=top))


@pytest.mark.parametrize("decimals", [0, 6])
def test_rank_metrics_equal_the_libraries_with_ties_and_without(decimals):
    truth, noise = np.random.default_rng(0).normal(size=(2, 500)).round(decimals)
    found, classes = truth + noise, (truth > 0.5) * 1
    assert metric("spearman").score(truth, found) == pytest.approx(stats.spearmanr(truth, found).statistic)
    assert metric("roc_auc").score(classes, found) == pytest.approx(roc_auc_score(classes, found))


def test_a_metric_of_ones_own_must_say_which_way_is_better(tmp_path):
    (tmp_path / "own.py").write_text("def metric(expected, answers):\n    return 1\n")
    with pytest.raises(InputError, match="higher_is_better"):
        metric(str(tmp_path / "own.py"))
