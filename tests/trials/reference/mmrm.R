# Writes mmrm.csv. Run from this folder: Rscript mmrm.R [folder of the CDISC pilot's tables]
# trials.csv holds three trials simulated from BetaProgression.camd().
# The stored results are from R 4.5.3, mmrm 0.3.18 and emmeans 2.0.4.
library(mmrm)
library(emmeans)

trials <- read.csv("trials.csv")
trials <- split(trials, trials$case)
formulas <- c(
  dropout = "change ~ baseline * week + arm * week",
  gaps = "change ~ baseline + arm * week + site + age + sleep",
  small = "change ~ baseline + arm * week"
)
for (folder in commandArgs(trailingOnly = TRUE)) {
  scores <- subset(read.csv(file.path(folder, "cdisc_pilot_adascog.csv")), analysis_record == 1)
  first <- with(subset(scores, visit_week == 0), data.frame(subject, baseline = adas_cog11))
  rows <- merge(subset(scores, visit_week > 0), first)
  rows <- merge(rows, read.csv(file.path(folder, "cdisc_pilot_subjects.csv")))
  trials$cdisc <- with(rows, data.frame(
    id = subject, week = visit_week, arm = factor(dose_mg), site = factor(site_group), baseline,
    change = adas_cog11 - baseline
  ))
  formulas["cdisc"] <- "change ~ baseline * week + arm * week + site"
}

results <- list()
for (case in names(formulas)) {
  trial <- transform(trials[[case]], id = factor(id), week = factor(week), arm = factor(arm))
  keep <- function(what, estimate, sd = NA, df = NA) {
    results[[length(results) + 1]] <<- data.frame(case, what, estimate, sd, df)
  }
  # The default optimiser stops about 1e-4 short of the maximum.
  fit_by <- function(...) {
    mmrm(as.formula(paste(formulas[case], "+ us(week | id)")), trial, optimizer = "BFGS",
         optimizer_control = list(reltol = 1e-15, maxit = 5000), ...)
  }
  keep_table <- function(what, table) with(summary(table), keep(what, summary(table)[[
    attr(summary(table), "estName")]], SE, df))
  fit <- fit_by()
  keep("log_likelihood", as.numeric(logLik(fit)))
  keep("covariance", as.vector(VarCorr(fit)))
  table <- summary(fit)$coefficients
  keep("coefficients", table[, 1], table[, 2], table[, 3])
  keep_table("means", emmeans(fit, ~ arm | week))
  keep_table("proportional", emmeans(fit, ~ arm | week, weights = "proportional"))
  keep_table("differences", contrast(emmeans(fit, ~ arm | week), "trt.vs.ctrl"))
  adjusted <- fit_by(method = "Kenward-Roger", vcov = "Kenward-Roger-Linear")
  keep_table("kenward_roger", contrast(emmeans(adjusted, ~ arm | week), "trt.vs.ctrl"))
}
results <- do.call(rbind, results)
results[3:5] <- signif(results[3:5], 10)
write.csv(results, "mmrm.csv", row.names = FALSE, quote = FALSE, na = "")
