# Rscript fits.R NAME FOLDER N P COUNT: time a fit to each data set, and save the coefficients.
words <- commandArgs(trailingOnly = TRUE)
place <- function(name) file.path(words[2], name)
n <- as.integer(words[3]); p <- as.integer(words[4]); count <- as.integer(words[5])
X <- array(readBin(place("X"), "double", n * p * count), c(n, p, count))
y <- matrix(readBin(place("y"), "double", n * count), n)
grid <- readBin(place("grid"), "double", 100) / n

fit <- switch(words[1],
  glm.fit = function(X, y) glm.fit(cbind(1, X), y, family = binomial())$coefficients,
  logistf = function(X, y) logistf::logistf(y ~ X, pl = FALSE)$coefficients,
  cv.glmnet = function(X, y) {
    tuned <- glmnet::cv.glmnet(X, y, family = "binomial", alpha = 0, lambda = grid, nfolds = 10)
    as.vector(coef(tuned, s = "lambda.min"))
  }
)
invisible(fit(X[, , 1], y[, 1]))
timed <- system.time(found <- sapply(seq_len(count), function(i) fit(X[, , i], y[, i])))
writeBin(as.vector(found), place("coefficients"))
cat((timed[["user.self"]] + timed[["sys.self"]]) / count)
