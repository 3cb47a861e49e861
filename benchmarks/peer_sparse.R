# glmmTMB's fit to each data set of sparse.py, as CSV. Usage: Rscript peer_sparse.R sets.csv
suppressWarnings(suppressMessages(library(glmmTMB)))
sets <- read.csv(commandArgs(TRUE)[1])
one <- function(d) {
  fit <- suppressWarnings(glmmTMB(y ~ x + (1 | a) + (1 | b), d, family = poisson))
  value <- fit$sdr$par.fixed
  se <- suppressWarnings(sqrt(diag(fit$sdr$cov.fixed)))
  ends <- function(i) exp(value[[i]] + c(0, -1.96, 1.96) * se[[i]])
  row <- c(value[[1]], se[[1]], value[[2]], se[[2]], ends(3), ends(4))
  names(row) <- c("intercept", "intercept_se", "slope", "slope_se",
                  "a", "a_lower", "a_upper", "b", "b_lower", "b_upper")
  data.frame(converged = fit$fit$convergence == 0 && fit$sdr$pdHess, t(row))
}
write.csv(do.call(rbind, lapply(split(sets, sets$set), one)), row.names = FALSE)
