# Quasi-likelihood F tests of `treated`, from design.csv and counts.csv to p.csv.
# Usage: Rscript peer_tests.R FOLDER
suppressMessages({library(edgeR); library(glmGamPoi)})
path <- function(name) file.path(commandArgs(trailingOnly = TRUE)[1], name)
design <- read.csv(path("design.csv"))
counts <- t(as.matrix(read.csv(path("counts.csv"))))
x <- model.matrix(~ treated, design)

data <- DGEList(counts)
data$offset <- matrix(log(design$exposure), nrow(counts), ncol(counts), byrow = TRUE)
by_edger <- glmQLFTest(glmQLFit(estimateDisp(data, x), x), coef = 2)$table$PValue
by_glmgampoi <- test_de(glm_gp(counts, x, size_factors = design$exposure), "treated")$pval
write.csv(data.frame(by_edger, by_glmgampoi), path("p.csv"), row.names = FALSE)
