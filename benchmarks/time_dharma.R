# Time DHARMa's simulations and tests of a negative binomial fit; prints the seconds.
# Usage: Rscript time_dharma.R CSV FORMULA DRAWS
args <- commandArgs(trailingOnly = TRUE)
suppressMessages({library(DHARMa); library(glmmTMB)})
fit <- glmmTMB(as.formula(args[2]), read.csv(args[1]), family = nbinom2)
cat(system.time({
  simulated <- simulateResiduals(fit, n = as.integer(args[3]))
  testDispersion(simulated, plot = FALSE)
  testZeroInflation(simulated, plot = FALSE)
})[["elapsed"]], "\n")
