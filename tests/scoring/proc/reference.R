# pROC's AUCs and DeLong test. `Rscript reference.R`, run in this folder, rewrites the two CSV files.

compare_aucs <- function(observed, score_a, score_b, level) {
  curve <- function(score) {
    pROC::roc(as.vector(observed), as.vector(score), levels = c(0, 1), direction = "<")
  }
  a <- curve(score_a)
  b <- curve(score_b)
  interval <- pROC::ci.auc(a, conf.level = level, method = "delong")
  test <- pROC::roc.test(a, b, method = "delong", paired = TRUE)
  list(
    auc_a = as.numeric(a$auc), auc_b = as.numeric(b$auc),
    sd_a = sqrt(pROC::var(a, method = "delong")), lower_a = interval[1], upper_a = interval[3],
    z = unname(test$statistic), p_value = test$p.value
  )
}

simulate_case <- function(case, n, prevalence, shift, digits) {
  observed <- rbinom(n, 1, prevalence)
  signal <- shift * observed + rnorm(n)
  data.frame(
    case, observed,
    score_a = round(signal, digits), score_b = round(signal + rnorm(n), digits)
  )
}

write_reference <- function() {
  set.seed(1)
  scores <- rbind(
    simulate_case("continuous", 60, 0.5, 1, 6),
    simulate_case("tied", 80, 0.4, 1, 0),
    simulate_case("rare", 100, 0.06, 1, 1),
    simulate_case("near_perfect", 30, 0.5, 2.5, 1),
    simulate_case("reversed", 40, 0.5, -1, 1)
  )
  expected <- lapply(split(scores, scores$case), function(rows) {
    data.frame(
      case = rows$case[1], compare_aucs(rows$observed, rows$score_a, rows$score_b, 0.95),
      pROC = as.character(packageVersion("pROC"))
    )
  })
  write.csv(scores, "scores.csv", row.names = FALSE, quote = FALSE)
  write.csv(do.call(rbind, expected), "expected.csv", row.names = FALSE, quote = FALSE)
}

if (sys.nframe() == 0) write_reference()
