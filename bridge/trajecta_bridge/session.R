# What the bridge itself asks of R.

# Compiled packages suit one build and minor version of R, so each gets its own folder.
own_library <- function() {
  file.path(tools::R_user_dir("trajecta"), "library", R.version$platform, getRversion()[, 1:2])
}

r_version <- function() as.character(getRversion())

r_home <- function() R.home()

loaded_version <- function(name) getNamespaceVersion(loadNamespace(name))

invoke <- function(script, name, arguments) {
  # Set on every call: R ignores the folder until it exists.
  .libPaths(c(own_library(), .libPaths()))
  warnings <- character()
  keep_warning <- function(condition) {
    warnings <<- c(warnings, conditionMessage(condition))
    tryInvokeRestart("muffleWarning")
  }
  run <- function() {
    scope <- new.env(parent = globalenv())
    source(script, local = scope, encoding = "UTF-8")
    do.call(name, arguments, envir = scope)
  }
  tryCatch(
    list(value = withCallingHandlers(run(), warning = keep_warning), warnings = warnings),
    error = function(condition) list(error = conditionMessage(condition))
  )
}
