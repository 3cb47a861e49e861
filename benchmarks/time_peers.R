# Time one R peer on one workload; prints: workload, peer, seconds, log-likelihood.
# Usage: Rscript time_peers.R FOLDER WORKLOAD PEER
# Peers: glmmTMB, lme4, MASS, fixest; for the workload "many": glmGamPoi, edgeR.
# The time covers formula to estimates with standard errors, and leaves out reading the file.
args <- commandArgs(trailingOnly = TRUE)
folder <- args[1]; workload <- args[2]; peer <- args[3]
suppressWarnings(suppressMessages(library(peer, character.only = TRUE)))
read_table <- function(name) read.csv(file.path(folder, paste0(name, ".csv")), stringsAsFactors = TRUE)

if (workload == "many") {
  design <- read_table("many_design")
  counts <- t(as.matrix(read_table("many_counts")))
  x <- model.matrix(~ treated + x0 + x1, design)
  seconds <- system.time(switch(peer,
    glmGamPoi = glm_gp(counts, x, size_factors = design$exposure, overdispersion_shrinkage = FALSE),
    edgeR = {
      spread <- estimateDisp(counts, x, offset = log(design$exposure), prior.df = 0)
      glmFit(counts, x, dispersion = spread$tagwise.dispersion, offset = log(design$exposure))
    }))[["elapsed"]]
  loglik <- NaN
} else {
  model <- jsonlite::fromJSON(file.path(folder, "workloads.json"))[[workload]]
  table <- read_table(workload)
  lognormal <- model$family == "pln"
  if (lognormal) table$obs <- factor(seq_len(nrow(table)))
  formula <- as.formula(paste(model$formula, if (lognormal) "+ (1 | obs)"))
  seconds <- system.time({
    fit <- switch(peer,
      glmmTMB = glmmTMB(formula, table, family = if (lognormal) poisson else nbinom2,
                        control = glmmTMBControl(parallel = parallel::detectCores())),
      lme4 = if (lognormal) glmer(formula, table, family = poisson) else glmer.nb(formula, table),
      MASS = glm.nb(formula, table),
      fixest = (if (model$family == "poisson") fepois else fenegbin)(formula, table, nthreads = parallel::detectCores()))
    vcov(fit)
  })[["elapsed"]]
  loglik <- as.numeric(logLik(fit))
}
cat(sprintf("%s %s %.4f %.4f\n", workload, peer, seconds, loglik))
