"""Estimators that choose their penalty, with scikit-learn's folds and grids."""

from collections.abc import Iterable, Iterator
from dataclasses import field
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.metrics import check_scoring, make_scorer, r2_score
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils import assert_all_finite
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from lineal.checks import checked
from lineal.design.splits import Folds
from lineal.errors import listing
from lineal.estimation.leave_one_out import ridge_errors
from lineal.estimation.preparation import prepare
from lineal.estimation.tuning import Split, problems_of, splits
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.sklearn.base import Linear, strength, with_parameters
from lineal.sklearn.fixed import Net, Ridge, mixing


@with_parameters
class RidgeCV(Linear):
    """Minimises Σw·r² + alpha·‖β‖², with the one of `alphas` that has the least exact
    leave-one-out error or, given the folds `cv`, the best `scoring` in a grid search.

    >>> lineal.sklearn.RidgeCV(alphas=[0.1, 1]).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alpha_
    0.1
    """

    alphas: Any = field(default=(0.1, 1.0, 10.0), kw_only=False)
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None

    def _penalties(self, n: int, weight: float) -> tuple[float, float]:
        return self.alpha_ * n / weight, 0.0

    def get_metadata_routing(self) -> Any:
        scoring = MethodMapping().add(caller="fit", callee="score")
        return _router(self).add(scorer=self._scorer(), method_mapping=scoring)

    def _scorer(self) -> Any:
        if self.scoring is None and _routing():
            return make_scorer(r2_score).set_score_request(sample_weight=True)
        return check_scoring(self, self.scoring)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        x, y, weights = self._checked(X, y, sample_weight)
        _routed(self, weights, params)  # which refuses what nothing has asked for
        alphas = strength(np.atleast_1d(self.alphas))
        if self.cv is not None:
            ridge = Ridge(fit_intercept=self.fit_intercept)
            if _routing():
                ridge.set_fit_request(sample_weight=True)
            search = GridSearchCV(
                ridge, {"alpha": alphas}, scoring=self._scorer(), cv=self.cv, refit=False
            )
            given = params if weights is None else params | {"sample_weight": weights}
            scores = search.fit(x, y, **given).cv_results_["mean_test_score"]
        elif self.scoring not in (None, "neg_mean_squared_error") or not alphas.all():
            raise ValueError(
                tr(
                    "Leave-one-out needs positive alphas, and scores by squared error. Give cv for "
                    "others."
                )
            )
        else:
            assert_all_finite(x, input_name="X")
            scores = -ridge_errors(self._source(x, y, weights)[0], alphas) / y.size
        best = int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))
        self.alpha_ = float(alphas[best])
        self.best_score_ = float(scores[best])
        return self._fit(x, y, weights)


class _NetCV(Net):
    _several_responses = False
    alphas: Any
    eps: float
    cv: Any

    def _mixture(self) -> tuple[float, float]:
        return self.alpha_, getattr(self, "l1_ratio_", 1.0)

    def get_metadata_routing(self) -> Any:
        return _router(self)

    @np.errstate(all="ignore")
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        x, y, weights = self._checked(X, y, sample_weight)
        assert_all_finite(x, input_name="X")
        given = np.atleast_1d(self.l1_ratio).tolist()
        ratios = np.array([checked("l1_ratio", ratio, mixing) for ratio in given])
        pairs = check_cv(self.cv).split(x, y, **_routed(self, weights, params))
        rows = np.arange(len(y))  # a splitter may give masks, or count from the end
        whole, folded = self._splits(x, y, weights, [(rows[a], rows[b]) for a, b in pairs])
        if not isinstance(self.alphas, Integral):
            grid = np.tile(np.sort(strength(self.alphas))[::-1], (len(ratios), 1))
        elif ratios.all():
            steps = np.geomspace(1, self.eps, int(self.alphas))
            grid = np.outer(whole.largest_lasso() / ratios, steps)
        else:
            raise ValueError(tr("With l1_ratio=0 there is no automatic grid; give alphas."))

        def validate(split: Split) -> list[Array]:
            problem = split.problem(0)
            paths = (
                problem.path(alphas * ratio, alphas * (1 - ratio) * problem.moments.n)
                for alphas, ratio in zip(grid, ratios, strict=True)
            )
            return [split.errors(problem, slopes, 1.0)[0] for slopes in paths]

        errors = np.stack([validate(split) for split in folded], -1)
        row, column = np.unravel_index(np.argmin(errors.mean(-1)), grid.shape)
        self.alpha_ = float(grid[row, column])
        self.mse_path_ = np.squeeze(errors)
        self.alphas_ = grid if len(ratios) > 1 and isinstance(self.alphas, Integral) else grid[0]
        if "l1_ratio" in vars(self):
            self.l1_ratio_ = float(ratios[row])
        return self._fit(x, y, weights)

    def _splits(
        self, x: Any, y: Array, weights: Array | None, pairs: list[tuple[Array, Array]]
    ) -> tuple[Any, Iterator[Split]]:
        """Return the problem of all the rows, and the folds. A partition takes only one pass."""
        source, spec = self._source(x, y, weights, lasso=1.0)
        folds = _partition(pairs, len(y))
        summary = prepare(source, spec, folds)
        whole = problems_of(summary, spec.penalty.on(summary.coding).constraints)(0)
        if folds is not None:
            return whole, splits(summary, source, spec, folds)

        def separately(train: Array, test: Array) -> Iterator[Split]:
            """From a copy, since a row may be drawn twice, or for both sides."""
            rows = np.concatenate([train, test])
            their_weights = None if weights is None else weights[rows]
            some, spec = self._source(x[rows], y[rows], their_weights, lasso=1.0)
            two = Folds(lambda block: (block.positions >= len(train)).astype(int), 2, forward=True)
            return splits(prepare(some, spec, two), some, spec, two)

        return whole, (split for pair in pairs for split in separately(*pair))


def _partition(pairs: list[tuple[Array, Array]], size: int) -> Folds | None:
    """The folds, if each row is tested once and trained on once in each of the others."""

    def each_once(parts: Iterable[Array]) -> bool:
        return bool((np.bincount(np.concatenate(list(parts)), minlength=size) == 1).all())

    if not each_once(test for _, test in pairs) or not all(map(each_once, pairs)):
        return None
    owner = np.empty(size, int)
    for fold, (_, test) in enumerate(pairs):
        owner[test] = fold
    return Folds(lambda block: owner[block.positions], len(pairs))


def _routing() -> bool:
    return get_config()["enable_metadata_routing"]


def _router(estimator: RidgeCV | _NetCV) -> Any:
    splitting = MethodMapping().add(caller="fit", callee="split")
    router = MetadataRouter(owner=estimator).add_self_request(estimator)
    return router.add(splitter=check_cv(estimator.cv), method_mapping=splitting)


def _routed(estimator: Linear, weights: Array | None, params: dict[str, Any]) -> dict[str, Any]:
    """The metadata that the splitter has asked for, such as groups."""
    if _routing():
        return process_routing(estimator, "fit", sample_weight=weights, **params).splitter.split
    if params:
        raise ValueError(
            tr(
                "Passing {names} to fit needs sklearn.set_config(enable_metadata_routing=True).",
                names=listing(list(params)),
            )
        )
    return {}


@with_parameters
class LassoCV(_NetCV):
    """Minimises the objective of `Lasso`, at the alpha with the least squared error on the folds
    `cv`. `alphas` is a grid, or the length of one that falls to `eps` times its largest value.

    >>> lineal.sklearn.LassoCV(alphas=[0.1, 1], cv=2).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alpha_
    0.1
    """

    eps: float = 1e-3
    alphas: Any = 100
    fit_intercept: bool = True
    precompute: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-4
    copy_X: bool = True
    cv: Any = None
    verbose: int = False
    n_jobs: int | None = None
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"


@with_parameters
class ElasticNetCV(_NetCV):
    """Minimises the objective of `ElasticNet`, tuned as `LassoCV` is. `l1_ratio` may be a grid.

    >>> lineal.sklearn.ElasticNetCV(cv=2).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).l1_ratio_
    0.5
    """

    l1_ratio: Any = 0.5
    eps: float = 1e-3
    alphas: Any = 100
    fit_intercept: bool = True
    precompute: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-4
    copy_X: bool = True
    cv: Any = None
    verbose: int = 0
    n_jobs: int | None = None
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"
