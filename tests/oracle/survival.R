# R's answers for simulated patients, which tests/analysis/test_against_r.py holds ours to.
#
#     cd tests/oracle && Rscript survival.R
#
# Needs Debian's r-cran-survival. Every file beside this one is its output.
library(survival)
set.seed(1)
save <- function(table, name) write.csv(table, paste0(name, ".csv"), row.names = FALSE)

n <- 120
d <- data.frame(
  arm = sample(c("a", "b", "c"), n, TRUE), age = round(rnorm(n, 60, 10)),
  site = sample(c("x", "y", "z"), n, TRUE)
)
d$old <- d$age > 60
hazard <- exp(0.6 * (d$arm == "b") + 0.04 * (d$age - 60) + 0.7 * (d$site == "y"))
# Arm c has a hazard that changes with time; rounding gives many ties, and events at time zero.
onset <- rweibull(n, ifelse(d$arm == "c", 2.5, 1), 14 / hazard)
death <- rexp(n, 1 / 40)
seen <- runif(n, 4, 40)
d$time <- round(pmin(onset, death, seen))
d$event <- onset <= pmin(death, seen)
d$competing <- !d$event & death <= seen
d$event_but_c <- d$event & d$arm != "c"
save(d, "patients")

curves <- survfit(Surv(time, event) ~ arm, d, conf.type = "log-log")
arm_of_row <- function(fit) sub("arm=", "", rep(names(fit$strata), fit$strata))
save(with(curves, data.frame(
  arm = arm_of_row(curves), time, at_risk = n.risk, events = n.event, censored = n.censor,
  estimate = surv, ci_low = lower, ci_high = upper
)), "kaplan-meier")
means <- summary(curves, rmean = 15)$table
save(data.frame(
  arm = c("a", "b", "c"), median = means[, "median"], median_low = means[, "0.95LCL"],
  median_high = means[, "0.95UCL"], mean = means[, "rmean"], error = means[, "se(rmean)"]
), "medians-and-means")

log_rank <- function(formula) pchisq(survdiff(formula, d)$chisq, 2, lower.tail = FALSE)
save(data.frame(
  plain = log_rank(Surv(time, event) ~ arm),
  stratified = log_rank(Surv(time, event) ~ arm + strata(site))
), "log-rank")

state <- factor(d$event + 2 * d$competing, 0:2)
incidence <- survfit(Surv(time, state) ~ arm, d)
save(data.frame(
  arm = arm_of_row(incidence), time = incidence$time, estimate = incidence$pstate[, 2],
  error = incidence$std.err[, 2]
), "incidence")

# survival has no Firth method, so its own likelihood and information are penalised and maximised.
firth <- function(formula, terms) {
  penalised <- function(beta) {
    fit <- coxph(formula, d, ties = "breslow", init = beta, control = coxph.control(iter.max = 0))
    fit$loglik[1] - determinant(fit$var)$modulus[1] / 2
  }
  scale <- c(1, 1, 0.1)
  climb <- function(f, start, scale) {
    optim(start, f, method = "BFGS", control = list(fnscale = -1, reltol = 1e-13, parscale = scale))
  }
  best <- climb(penalised, numeric(terms), scale)
  deviance <- function(j, value) {
    2 * (best$value - climb(function(b) penalised(append(b, value, j - 1)), best$par[-j], scale[-j])$value)
  }
  end <- function(j, reach) {
    uniroot(function(v) deviance(j, v) - qchisq(0.95, 1), best$par[j] + sort(c(0, reach * scale[j])), tol = 1e-8)$root
  }
  j <- seq_len(terms)
  data.frame(
    hazard_ratio = exp(best$par), ci_low = exp(sapply(j, end, -6)), ci_high = exp(sapply(j, end, 6)),
    p = pchisq(sapply(j, deviance, 0), 1, lower.tail = FALSE)
  )
}

for (name in c("plain", "stratified")) {
  within <- if (name == "plain") "" else "+ strata(site)"
  fit <- coxph(as.formula(paste("Surv(time, event) ~ arm + age", within)), d)
  ratios <- summary(fit)
  save(data.frame(
    hazard_ratio = ratios$conf.int[, 1], ci_low = ratios$conf.int[, 3],
    ci_high = ratios$conf.int[, 4], p = ratios$coefficients[, 5]
  ), paste0("cox-", name))
  save(setNames(data.frame(cox.zph(fit)$table), c("chi_square", "df", "p")), paste0("schoenfeld-", name))
  save(data.frame(martingale = residuals(fit)), paste0("residuals-", name))
  save(firth(as.formula(paste("Surv(time, event_but_c) ~ arm + age", within)), 3), paste0("firth-", name))
}

common <- coxph(Surv(time, event) ~ arm + age + strata(old), d)
apart <- coxph(
  Surv(time, event) ~ arm + age + I(old * (arm == "b")) + I(old * (arm == "c")) + strata(old), d,
  init = c(coef(common), 0, 0), control = coxph.control(iter.max = 0)
)
ranking <- concordance(Surv(time, event) ~ age, d, reverse = TRUE)
ridged <- coxph(Surv(time, event) ~ ridge(I(age / 10), I(1 * old), theta = 10, scale = FALSE) + offset(1 * (arm == "b")), d)
save(data.frame(
  interaction = pchisq(apart$score, 2, lower.tail = FALSE), concordance = ranking$concordance,
  ridge_age = coef(ridged)[[1]], ridge_old = coef(ridged)[[2]]
), "others")

overlap <- function(layers) {
  counts <- table(d$arm == "b", d$event, layers)
  test <- if (dim(counts)[3] == 1) fisher.test else function(x, ...) mantelhaen.test(x, exact = TRUE, ...)
  counts <- drop(counts)
  both <- test(counts)
  data.frame(
    odds_ratio = both$estimate[[1]], ci_low = both$conf.int[1], ci_high = both$conf.int[2],
    one_sided = test(counts, alternative = "greater")$p.value, two_sided = both$p.value
  )
}
save(overlap(rep(1, n)), "overlap-plain")
save(overlap(d$site), "overlap-stratified")
writeLines(c(R.version.string, paste("survival", packageVersion("survival"))), "versions.txt")
