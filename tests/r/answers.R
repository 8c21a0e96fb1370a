# Writes table.csv, a synthetic table, and answers.json, what R makes of it. Run in this folder.
suppressMessages({
  library(MASS); library(robustbase); library(quantreg); library(sandwich)
  library(car); library(lmtest); library(glmnet); library(jsonlite); library(fixest)
})
set.seed(1)
n <- 240
d <- data.frame(
  a = rnorm(n), b = runif(n, 1, 9), g = sample(c("p", "q", "r"), n, TRUE), w = runif(n, 0.5, 3),
  firm = sample(30, n, TRUE), year = sample(2001:2012, n, TRUE)
)
d$c <- 0.8 * d$a + rnorm(n, sd = 0.5)
d$y <- with(d, 3 + 2 * a - b + (g == "q") + rnorm(30)[firm] + rnorm(n) * (0.5 + b / 6))
d$v <- d$y + 25 * (runif(n) < 0.08)
write.csv(d, "table.csv", row.names = FALSE)
d <- read.csv("table.csv")

estimate <- function(model, covariance = vcov(model), ...) {
  list(coef = unname(coef(model)), se = unname(sqrt(diag(covariance))), ...)
}
test <- function(result) c(unname(result$statistic), unname(result$p.value))
last <- function(table) c(tail(table$F, 1), tail(table$`Pr(>F)`, 1))

# Firms lie within regions, and jobs and plants have chains of singletons.
d$region <- d$firm %% 7
d$job <- (seq_len(n) * seq_len(n)) %% 389 %/% 3
d$plant <- seq_len(n) %/% 4
panels <- list(
  c("y ~ a + b | firm", "~firm"), c("y ~ a + b | firm + year", "~region"), c("y ~ a + b | year", "~firm"),
  c("y ~ a + b | firm + year", "~firm + year"), c("y ~ a + b | firm + g", "~region + year"),
  c("y ~ a + b | region^year", "~region"), c("y ~ a + b | job", "hetero"), c("y ~ a + b | job", "~job"),
  c("y ~ a + b | job", "~firm"), c("y ~ a + b | job + plant", "~plant"), c("y ~ a + b | job + plant", "hetero"),
  c("y ~ a + b | job + plant + g", "~job")
)

answers <- function(weights) {
  d$u <- weights
  m <- lm(y ~ a + b + c + g, d, weights = u)
  s <- summary(m)
  crossed <- lm(y ~ a * g + b, d, weights = u)
  huber <- rlm(v ~ a + b + c + g, d, weights = u, acc = 1e-14, maxit = 500)
  tight <- lmrob.control(refine.tol = 1e-13, rel.tol = 1e-13, scale.tol = 1e-13, k.max = 5000, max.it = 500)
  mm <- lmrob(v ~ a + b + c + g, d, weights = u, control = tight)
  quantile <- rq(v ~ a + b + c + g, 0.3, d, weights = u)
  enlarged <- rq(I(v * 1e6) ~ a + b + c + g, 0.3, d, weights = u) # nid subtracts 1.5e-8 in any unit
  loss <- function(fit) sum(weights * resid(fit) * (0.3 - (resid(fit) < 0)))
  x <- model.matrix(m)[, -1]
  net <- function(...) as.numeric(coef(glmnet(x, d$y, weights = weights, lambda = 0.1, thresh = 1e-24, maxit = 1e7, ...)))
  dummies <- lm(y ~ a + b + factor(firm) + factor(year), d, weights = u)
  panel <- rlm(v ~ a + b + factor(firm) + factor(year), d, weights = u, acc = 1e-14, maxit = 5000)
  list(
    ols = estimate(
      m, p = unname(s$coefficients[, 4]), confint = unname(confint(m, level = 0.9)), r2 = s$r.squared,
      adj_r2 = s$adj.r.squared, sigma = s$sigma, f = unname(s$fstatistic[1]), aic = AIC(m), bic = BIC(m)
    ),
    prediction = unname(predict(m, d[1:5, ], interval = "prediction", weights = weights[1:5])),
    mean = unname(predict(m, d[1:5, ], interval = "confidence")),
    errors = c(
      sapply(paste0("HC", 0:3), function(k) estimate(m, vcovHC(m, k))$se, simplify = FALSE),
      list(
        HAC = estimate(m, NeweyWest(m, lag = 4, prewhite = FALSE))$se,
        firm = estimate(m, vcovCL(m, d$firm))$se, both = estimate(m, vcovCL(m, d[c("firm", "year")]))$se
      )
    ),
    wald = last(linearHypothesis(m, c("a = 2", "b + c = -1"))),
    wald_hc3 = last(linearHypothesis(m, c("gq = 0", "gr = 0"), vcov. = vcovHC(m))),
    nested = last(anova(lm(y ~ a + b, d, weights = u), m)),
    anova = list(anova(crossed)$`Sum Sq`, Anova(crossed)$`Sum Sq`),
    influence = list(
      leverage = unname(hatvalues(m)), studentized = unname(rstudent(m)), cook = unname(cooks.distance(m))
    ),
    vif = unname(vif(lm(y ~ a + b + c, d, weights = u))),
    tests = if (all(weights == 1)) list(
      breusch_pagan = test(bptest(m)), reset = test(resettest(m)), durbin_watson = unname(dwtest(m)$statistic)
    ),
    huber = estimate(huber, sigma = huber$s), mm = estimate(mm, sigma = mm$scale, r2 = summary(mm)$r.squared),
    quantile = estimate(
      quantile, summary(enlarged, se = "nid", covariance = TRUE)$cov / 1e12,
      r2 = 1 - loss(quantile) / loss(rq(v ~ 1, 0.3, d, weights = u))
    ),
    huber_errors = if (all(weights == 1)) c(
      sapply(paste0("HC", 0:3), function(k) estimate(huber, vcovHC(huber, k))$se, simplify = FALSE),
      list(
        HAC = estimate(huber, NeweyWest(huber, lag = 4, prewhite = FALSE))$se,
        firm = estimate(huber, vcovCL(huber, d$firm, type = "HC1"))$se,
        both = estimate(huber, vcovCL(huber, d[c("firm", "year")], type = "HC1"))$se
      )
    ),
    huber_absorbed = list(
      coef = unname(coef(panel)[2:3]), se = estimate(panel)$se[2:3], sigma = panel$s,
      HC3 = if (all(weights == 1)) estimate(panel, vcovHC(panel))$se[2:3]
    ),
    lasso = net(), raw_lasso = net(standardize = FALSE), bounded = net(lower.limits = -0.5, upper.limits = 1.5),
    free = net(penalty.factor = c(0, 2, 1, 1, 1)),
    absorbed = list(
      coef = unname(coef(dummies)[2:3]), r2 = summary(dummies)$r.squared, aic = AIC(dummies),
      classical = estimate(dummies)$se[2:3], HC1 = estimate(dummies, vcovHC(dummies, "HC1"))$se[2:3],
      HC2 = estimate(dummies, vcovHC(dummies, "HC2"))$se[2:3], HC3 = estimate(dummies, vcovHC(dummies))$se[2:3],
      firm = unname(c(se(feols(y ~ a + b | firm + year, d, weights = ~u, cluster = ~firm, fixef.tol = 1e-11))))
    ),
    panels = lapply(panels, function(case) {
      fit <- feols(as.formula(case[1]), d, weights = ~u, fixef.tol = 1e-11, fixef.rm = "singleton", notes = FALSE)
      errors <- switch(substr(case[2], 1, 1), "~" = as.formula(case[2]), case[2])
      plain <- ssc(G.df = "conventional")
      list(formula = case[1], errors = case[2], se = unname(c(se(fit, vcov = errors, ssc = plain))), rows = nobs(fit))
    })
  )
}
write_json(list(plain = answers(rep(1, n)), weighted = answers(d$w)), "answers.json", digits = NA, auto_unbox = TRUE)
