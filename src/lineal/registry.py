"""Every loss, penalty, kind of error and row transform, and the setting that asks for it.

A new part is a module and a row here. The row gives the option its choices and its help. Modules
are only named, so that a job loads the parts that it uses and `--help` loads none.
"""

from typing import NamedTuple

from lineal.language import mark


class Entry(NamedTuple):
    part: str  # family.module.Class
    option: str = ""  # or an attribute of the design. The family's default has none
    value: str | None = None  # None stands for any
    purpose: str = ""


# Within a family, the first row that is asked for serves.
PARTS = (
    Entry("losses.huber.Huber", "loss", "huber", mark("resists outlying responses")),
    Entry("losses.mm.MM", "loss", "mm", mark("also resists outlying predictors")),
    Entry("losses.quantile.Quantile", "quantile"),
    Entry("losses.two_stage.TwoStage", "instruments"),
    Entry("losses.squared.Loss"),
    Entry("penalties.smoothing.Automatic", "auto"),
    Entry("penalties.smoothing.Smoothing", "smooths"),
    Entry("penalties.subsets.Subsets", "select"),
    Entry("penalties.components.Components", "pcr"),
    Entry("penalties.components.Components", "pls"),
    Entry("penalties.elastic_net.ElasticNet", "ridge"),
    Entry("penalties.elastic_net.ElasticNet", "lasso"),
    Entry("penalties.elastic_net.ElasticNet", "bounds"),
    Entry("penalties.none.Penalty"),
    Entry("covariance.bootstrap.Bootstrap", "cov", "bootstrap", mark("of rows or whole clusters")),
    Entry("covariance.reduced_bias.ReducedBias", "cov", "CR2", mark("for few clusters")),
    Entry("covariance.clusters.Clustered", "cluster"),
    Entry("covariance.white.White", "cov", "HC0"),
    Entry("covariance.white.White", "cov", "HC1"),
    Entry("covariance.white.White", "cov", "HC2"),
    Entry("covariance.white.White", "cov", "HC3", mark("for unequal variance")),
    Entry("covariance.serial.NeweyWest", "cov", "HAC", mark("for series")),
    Entry("covariance.serial.DriscollKraay", "cov", "DK", mark("for long panels")),
    Entry("covariance.classical.Covariance"),
    Entry("transforms.absorption.Absorption", "absorbed"),
    Entry("transforms.identity.Transform"),
)


def choices(option: str) -> dict[str, str]:
    """The values of an option that name a part, each with its purpose."""
    return {e.value: e.purpose for e in PARTS if e.option == option and e.value is not None}
