# mice::pool on given completed tables. mice_pool.csv is its output for those of test_pooling.py.
pool_tables <- function(tables) {
  tables <- lapply(tables, as.data.frame)
  pooled <- function(fits) {
    result <- mice::pool(mice::as.mira(fits))
    table <- summary(result, conf.int = TRUE)
    cbind(
      table$estimate, table$std.error, table[["2.5 %"]], table[["97.5 %"]], table$p.value,
      table$df, result$pooled$fmi
    )
  }
  exact <- glm.control(epsilon = 1e-14)
  rbind(
    pooled(lapply(tables, function(d) lm(y ~ x + b, d))),
    pooled(lapply(tables, function(d) {
      # glm's standard errors use the weights of its last step but one, so start at the solution.
      start <- coef(glm(event ~ x + b, binomial, d, control = exact))
      glm(event ~ x + b, binomial, d, start = start, control = exact)
    })),
    pooled(lapply(tables, function(d) lm(y ~ x, d))) # every table gives the same fit
  )
}
