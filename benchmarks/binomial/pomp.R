# The jobs in pomp, with C snippets. benchmarks/london.py defines `measles`.

sir <- function(data, people, infected, beta, gamma, dt) pomp(
  data, times = "time", t0 = 0, statenames = c("S", "I", "R"),
  params = c(S0 = people - infected, I0 = infected, Beta = beta * dt / people,
             p_recover = 1 - exp(-gamma * dt)),
  paramnames = c("S0", "I0", "Beta", "p_recover"),
  rinit = Csnippet("S = S0; I = I0; R = 0;"),
  rprocess = euler(delta.t = dt, Csnippet("
    double infections = rbinom(S, 1 - exp(-Beta * I)), recoveries = rbinom(I, p_recover);
    S -= infections; I += infections - recoveries; R += recoveries;")),
  dmeasure = Csnippet("lik = dpois(in_bed, 0.95 * I + 0.1, give_log);"))

simulation_work <- function(model, particles, recovered) function(seed) {
  set.seed(seed)
  states <- rprocess(model, x0 = rinit(model, nsim = particles))
  colSums(states[recovered, , 1, drop = FALSE])
}

filter_work <- function(model, particles, calls) function(seed) {
  set.seed(seed)
  replicate(calls, logLik(pfilter(model, Np = particles)))
}

sir_work <- function(particles, people, infected) {
  model <- sir(data.frame(time = DAYS, in_bed = 0), people, infected, 0.3, 0.1, DT)
  simulation_work(model, particles, "R")
}

ages_work <- function(particles, people, contacts) {
  size <- people %/% 16
  states <- paste0(rep(c("S", "E", "I", "R"), each = 16), 1:16)
  arrays <- "double *S = &S1, *E = &E1, *I = &I1, *R = &R1;"
  model <- pomp(
    data = NULL, times = DAYS, t0 = 0, statenames = states,
    params = c(size = size, p_onset = 1 - exp(-0.2 * DT), p_recover = 1 - exp(-0.1 * DT)),
    paramnames = c("size", "p_onset", "p_recover"),
    globals = sprintf("static const double contacts[16][16] = {%s};", toString(t(contacts * DT / size))),
    rinit = Csnippet(paste(arrays, "
      for (int a = 0; a < 16; a++) { S[a] = size - 10; I[a] = 10; E[a] = R[a] = 0; }")),
    rprocess = euler(delta.t = DT, Csnippet(paste(arrays, "
      double force[16] = {0};
      for (int a = 0; a < 16; a++)
        for (int b = 0; b < 16; b++) force[a] += contacts[a][b] * I[b];
      for (int a = 0; a < 16; a++) {
        double infections = rbinom(S[a], 1 - exp(-force[a]));
        double onsets = rbinom(E[a], p_onset), recoveries = rbinom(I[a], p_recover);
        S[a] -= infections; E[a] += infections - onsets;
        I[a] += onsets - recoveries; R[a] += recoveries;
      }"))))
  simulation_work(model, particles, paste0("R", 1:16))
}

flu_work <- function(particles, calls, file)
  filter_work(sir(read.csv(file), 763, 1, 1.9, 0.48, 1 / 12), particles, calls)

measles_work <- function(particles, cases_file, demography_file, values)
  filter_work(measles(cases_file, demography_file, values), particles, 1)
