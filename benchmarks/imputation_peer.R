# CPU seconds of mice at its defaults, for imputation_speed.py.
time_mice <- function(values, categorical, ordered, m) {
  data <- as.data.frame(values)
  data[categorical] <- Map(factor, data[categorical], ordered = ordered[categorical])
  loadNamespace("mice")
  sum(system.time(mice::mice(data, m = m, maxit = 5, printFlag = FALSE, seed = 1))[1:2])
}
