# The loop of trials_speed.py in R: simulate a trial from the CAMD medians, and test its last visit.
# Rscript trials_peer.R TRIALS PATIENTS prints each method's CPU seconds per trial.
suppressMessages({library(mmrm); library(nlme); library(lme4)})
counts <- as.integer(commandArgs(trailingOnly = TRUE))
weeks <- c(0, 13, 26, 39, 52, 65, 78)

# A typical study, in which the drug slows the mean decline by 40%.
simulate_trial <- function(n) {
  drug <- rep(0:1, length.out = n)
  mmse <- sample(16:26, n, TRUE) - 21
  alleles <- sample(3, n, TRUE, c(0.4219, 0.435, 0.1434))
  age <- rnorm(n, c(75.27, 75.64, 66.48)[alleles], sqrt(86.02)) - 75
  mean_slope <- 0.005074 - 6.761e-4 * mmse - 1.143e-4 * age +
    c(0, -2.4915e-5, 1.254e-4)[alleles] - 6.5305e-4 * rbinom(n, 1, 0.5454)
  slope <- rnorm(n, mean_slope * (1 - 0.4 * drug), 0.0077795)
  placebo <- -0.22 * (exp(-0.027475 * weeks) - exp(-0.081095 * weeks))
  theta <- plogis(rnorm(n, -0.7952 - 0.1251 * mmse, 0.4138) + outer(slope, weeks) +
    rep(placebo, each = n))
  score <- matrix(70 * rbeta(length(theta), 90.36 * theta, 90.36 * (1 - theta)), n)
  leaves <- (rexp(n) / exp(-4.883 + 0.016255 * age - 0.07367 * mmse))^(1 / 0.93725)
  week <- rep(weeks[-1], each = n)
  trial <- data.frame(
    id = factor(seq_len(n)), drug, baseline = score[, 1], week, visit = factor(week),
    place = match(week, weeks[-1]), change = as.vector(score[, -1] - score[, 1])
  )
  trial[week <= leaves, ]
}

mean_model <- change ~ 0 + visit + baseline:visit + drug:visit
last <- "visit78:drug"
# Each returns the estimate and its standard error.
methods <- list(
  "mmrm" = function(trial) {
    fit <- mmrm(change ~ 0 + visit + baseline:visit + drug:visit + us(visit | id), trial)
    unlist(df_1d(fit, as.numeric(names(coef(fit)) == last))[c("est", "se")])
  },
  "nlme gls (no Satterthwaite)" = function(trial) {
    fit <- gls(mean_model, trial, corSymm(form = ~ place | id), varIdent(form = ~ 1 | visit))
    summary(fit)$tTable[last, 1:2]
  },
  "lme4 (random slopes, no df)" = function(trial) {
    fit <- lmer(update(mean_model, . ~ . + (1 + I(week / 78) | id)), trial,
      control = lmerControl(calc.derivs = FALSE))
    c(fixef(fit)[last], sqrt(vcov(fit)[last, last]))
  }
)
for (name in names(methods)) {
  set.seed(1)
  n_trials <- if (startsWith(name, "nlme")) 2 else counts[1]
  methods[[name]](simulate_trial(counts[2]))
  clock <- system.time(found <- replicate(n_trials, methods[[name]](simulate_trial(counts[2]))))
  seconds <- (clock[["user.self"]] + clock[["sys.self"]]) / n_trials
  cat(name, n_trials, seconds, rowMeans(found), sep = ";")
  cat("\n")
}
