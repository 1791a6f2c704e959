# Rscript trials_agreement.R TRIALS.csv WEIGHTS.csv tests each row of weights in each trial.
suppressMessages(library(mmrm))
paths <- commandArgs(trailingOnly = TRUE)
trials <- transform(read.csv(paths[1]), id = factor(id), visit = factor(visit))
weights <- as.matrix(read.csv(paths[2]))
for (trial in split(trials, trials$trial)) {
  # The default optimiser stops about 1e-4 short of the maximum.
  fit <- mmrm(change ~ 0 + visit + baseline:visit + second:visit + us(visit | id), trial,
    optimizer = "BFGS", optimizer_control = list(reltol = 1e-15, maxit = 5000))
  for (row in seq_len(nrow(weights))) {
    contrast <- replace(0 * coef(fit), endsWith(names(coef(fit)), ":second"), weights[row, ])
    cat(format(unlist(df_1d(fit, contrast)[c("est", "se", "df", "p_val")]), digits = 12), "\n")
  }
}
