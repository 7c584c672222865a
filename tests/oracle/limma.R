# limma's answers for simulated genes, which tests/analysis/test_population_statistics.py holds ours to.
#
#     cd tests/oracle && Rscript limma.R
#
# Needs Debian's r-bioc-limma. The files limma-*.csv are its output.
library(limma)
set.seed(1)
save <- function(table, name) write.csv(table, paste0("limma-", name, ".csv"), row.names = FALSE)
tested <- function(values, design) {
  fit <- eBayes(lmFit(values, design))
  top <- topTable(fit, ncol(design), Inf, sort.by = "none", confint = TRUE)
  setNames(top[c("logFC", "CI.L", "CI.R", "t", "P.Value", "adj.P.Val")],
           c("difference", "ci_low", "ci_high", "t", "p", "q"))
}

# Four samples against five. The genes' variances differ, and one gene is constant.
values <- round(matrix(rnorm(40 * 9), 40) * exp(rnorm(40, 0, 0.7)), 4)
values[1:8, 1:4] <- values[1:8, 1:4] + 2
values[40, ] <- 1
save(values, "values")
save(tested(values, cbind(1, rep(c(1, 0), c(4, 5)))), "two-groups")
save(tested(values[, 1:4], matrix(1, 4)), "paired")
# With equal variances, the prior has infinite weight.
save(tested(values[1:39, 1:4] / apply(values[1:39, 1:4], 1, sd), matrix(1, 4)), "equal-variances")
save(data.frame(limma = as.character(packageVersion("limma"))), "version")
