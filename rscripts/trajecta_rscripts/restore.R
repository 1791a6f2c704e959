# Install the packages of a lock file from the configured mirror, skipping those R already has.
# Usage: Rscript restore.R LOCKFILE LIBRARY

arguments <- commandArgs(trailingOnly = TRUE)
lockfile <- arguments[1]
target <- arguments[2]

options(
  renv.config.cache.enabled = FALSE, # real copies, which survive the clearing of renv's cache
  renv.config.ppm.enabled = FALSE, # these two would consult servers other than the mirror
  renv.config.sysreqs.check = FALSE
)
dir.create(target, recursive = TRUE, showWarnings = FALSE)
renv::restore(
  project = tempdir(),
  library = c(target, .libPaths()),
  lockfile = lockfile,
  repos = getOption("repos"),
  prompt = FALSE
)
