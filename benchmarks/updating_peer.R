timed_mice <- function(columns, m) {
  table <- as.data.frame(columns)
  table$egfr_7_34 <- factor(table$egfr_7_34)
  loadNamespace("mice")
  used <- system.time(mice::mice(table, m = m, printFlag = FALSE))
  used[["user.self"]] + used[["sys.self"]]
}
