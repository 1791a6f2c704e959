# Multiple imputation by mice, on a matrix. From plain R:
#
#   source("mice.R")
#   values <- scale(as.matrix(airquality[1:3]))
#   impute(values, n_levels = c(0, 0, 0), methods = rep("pmm", 3), predictors = 1 - diag(3),
#          starts = matrix(0, sum(is.na(values)), 5), maxit = 5, seed = 1)
#
# A column with levels holds codes from 0. `starts` and the result's `filled` have one column per
# imputation, and one row per gap in the order of values[is.na(values)].

impute <- function(values, n_levels, methods, predictors, starts, maxit, seed, verbose = FALSE) {
  names <- paste0("v", seq_len(ncol(values)), "_")
  owner <- col(values)[is.na(values)]
  typed <- function(x, j) {
    if (!n_levels[j]) return(x)
    factor(x, levels = seq_len(n_levels[j]) - 1)
  }
  columns <- lapply(seq_along(names), function(j) typed(values[, j], j))
  data <- as.data.frame(stats::setNames(columns, names))
  dimnames(predictors) <- list(names, names)
  methods[!seq_along(names) %in% owner] <- ""

  # Left to itself, mice does not impute a collinear column, and drops a near-perfect predictor.
  fit <- mice::mice(
    data, m = ncol(starts), method = methods, predictorMatrix = predictors, maxit = 0,
    seed = seed, remove.collinear = FALSE, remove.constant = FALSE
  )
  for (j in unique(owner)) {
    fit$imp[[j]][] <- lapply(seq_len(ncol(starts)), function(i) typed(starts[owner == j, i], j))
  }
  fit <- mice::mice.mids(fit, maxit = maxit, printFlag = verbose, maxcor = Inf, nnet.MaxNWts = 1e5)

  untyped <- function(x) if (is.numeric(x)) x else as.numeric(as.character(x))
  filled <- lapply(fit$imp[unique(owner)], function(imp) do.call(cbind, lapply(imp, untyped)))
  n_gaps <- colSums(is.na(values))
  log <- fit$loggedEvents
  list(
    filled = do.call(rbind, filled),
    mean = fit$chainMean - (n_levels > 0),  # mice counts levels from 1
    sd = sqrt(replace(fit$chainVar, is.na(fit$chainVar), 0) * pmax(n_gaps - 1, 0) / n_gaps),
    events = list(
      chain = as.integer(log$im), column = as.character(log$dep), text = as.character(log$out)
    )
  )
}
