# Writes smooths.csv, a synthetic table, and smooths.json, what R makes of it. Run in this folder.
suppressMessages({
  library(mgcv); library(lme4); library(leaps); library(splines); library(jsonlite)
})
set.seed(2)
n <- 400
d <- data.frame(
  x = runif(n), z = runif(n), t = rlnorm(n), g = sample(c("p", "q", "r"), n, TRUE),
  w = runif(n, 0.5, 3), school = sample(25, n, TRUE, 1:25), year = sample(8, n, TRUE)
)
noise <- rnorm(n, sd = 0.4)
d$curves <- with(d, sin(6 * x) + 4 * (z - 0.4)^2 + (g == "q") + noise)
d$skewed <- with(d, log(t) + noise)
d$surface <- with(d, 2 * sin(3 * x) * cos(4 * z) + noise)
d$varying <- with(d, sin(5 * x + as.integer(factor(g))) + noise)
d$mixed <- with(d, x + rnorm(25)[school] + rnorm(8, sd = 0.3)[year] + rnorm(25)[school] * z + noise)
common <- rnorm(n)
for (j in 1:12) d[[paste0("a", j)]] <- common + rnorm(n)
d$sparse <- with(d, a1 - a2 + 0.3 * a5 + 0.06 * (a7 + a8 - a11) + rnorm(n))
write.csv(format(d, digits = 4), "smooths.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("smooths.csv", stringsAsFactors = TRUE, strip.white = TRUE)
write.csv(d, "smooths.csv", row.names = FALSE)

shown <- seq(1, n, by = 5)
smooth <- function(formula) {
  model <- gam(formula, data = d, method = "REML")
  both <- predict(model, d[shown, ], se.fit = TRUE)
  list(fitted = c(unname(both$fit)), se = c(unname(both$se.fit)), edf = sum(model$edf), sigma = sqrt(model$sig2))
}
mixed <- function(formula, weighted = FALSE) {
  d$weight <- if (weighted) d$w else 1
  tight <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-11))
  model <- lmer(formula, d, weights = weight, control = tight)
  list(
    coef = unname(fixef(model)), se = unname(sqrt(diag(as.matrix(vcov(model))))), sigma = sigma(model),
    spreads = I(head(as.data.frame(VarCorr(model))$sdcor, -1)), fitted = unname(fitted(model))[shown]
  )
}
natural <- lm(curves ~ ns(x, df = 4) + ns(t, knots = c(1, 2)), d)
subsets <- summary(regsubsets(reformulate(paste0("a", 1:12), "sparse"), d, nvmax = 12))
answers <- list(
  mgcv = list(
    "curves ~ s(x) + s(z) + g" = smooth(curves ~ s(x, k = 20) + s(z, k = 20) + g),
    "surface ~ s(x, z)" = smooth(surface ~ te(x, z, k = 8)),
    "varying ~ g + s(x):g" = smooth(varying ~ g + s(x, by = g, k = 20))
  ),
  skewed = smooth(skewed ~ s(t, k = 20)),
  lme4 = list(
    "mixed ~ x + s(C(school))" = mixed(mixed ~ x + (1 | school)),
    "mixed ~ x + g + s(C(school)) + s(C(year))" = mixed(mixed ~ x + g + (1 | school) + (1 | year)),
    "mixed ~ x + z + s(C(school)) + s(C(school)):z" = mixed(mixed ~ x + z + (z || school)),
    "mixed ~ x + s(C(school)) + s(C(school), C(year))" = mixed(mixed ~ x + (1 | school / year))
  ),
  weighted = mixed(mixed ~ x + (1 | school), TRUE),
  natural = list(
    coef = unname(coef(natural)), beyond = unname(predict(natural, data.frame(x = c(-1, 3), t = c(90, 0))))
  ),
  leaps = list(subsets = lapply(1:12, function(k) I(names(which(subsets$which[k, -1])))), rss = subsets$rss)
)
write_json(answers, "smooths.json", auto_unbox = TRUE, digits = 12)
