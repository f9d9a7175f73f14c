# The jobs in dust2, with models in odin2's language. What does not change from step to step is
# worked out beforehand, and the C++ is compiled at dust2's highest level of optimisation.
suppressMessages(library(dust2))

compile <- function(code) {
  file <- tempfile(fileext = ".cpp")
  writeLines(unclass(eval(bquote(odin2::odin_show(.(code))))), file)
  dust_compile(file, quiet = TRUE, debug = FALSE, optimisation_level = "max")
}

# Each model is compiled when it is first used.
delayedAssign("sir", compile(quote({
  beta <- parameter()  # for a step and a pair of people
  p_recover <- parameter()
  S0 <- parameter()
  I0 <- parameter()
  initial(S) <- S0
  initial(I) <- I0
  initial(R) <- 0
  infections <- Binomial(S, 1 - exp(-beta * I))
  recoveries <- Binomial(I, p_recover)
  update(S) <- S - infections
  update(I) <- I + infections - recoveries
  update(R) <- R + recoveries
  in_bed <- data()
  in_bed ~ Poisson(0.95 * I + 0.1)
})))

delayedAssign("ages", compile(quote({
  contacts <- parameter()  # for a step and a pair of people
  size <- parameter()
  p_onset <- parameter()
  p_recover <- parameter()
  dim(contacts, pressure) <- c(16, 16)
  dim(S, E, I, R, infections, onsets, recoveries) <- 16
  initial(S[]) <- size - 10
  initial(E[]) <- 0
  initial(I[]) <- 10
  initial(R[]) <- 0
  pressure[, ] <- contacts[i, j] * I[j]
  infections[] <- Binomial(S[i], 1 - exp(-sum(pressure[i, ])))
  onsets[] <- Binomial(E[i], p_onset)
  recoveries[] <- Binomial(I[i], p_recover)
  update(S[]) <- S[i] - infections[i]
  update(E[]) <- E[i] + infections[i] - onsets[i]
  update(I[]) <- I[i] + onsets[i] - recoveries[i]
  update(R[]) <- R[i] + recoveries[i]
})))

# Time is in days from the start. The tables have a row for each day.
delayedAssign("measles", compile(quote({
  contact <- parameter()
  entering <- parameter()
  dim(contact, entering) <- parameter(rank = 1)
  S0 <- parameter()
  E0 <- parameter()
  I0 <- parameter()
  sigma <- parameter()
  recovery <- parameter()
  mu <- parameter()
  alpha <- parameter()
  iota <- parameter()
  shape <- parameter()
  rho <- parameter()
  psi <- parameter()
  p_leave_E <- 1 - exp(-sigma - mu)
  p_leave_I <- 1 - exp(-recovery - mu)
  p_E_dies <- mu / (sigma + mu)
  p_I_dies <- mu / (recovery + mu)
  initial(S) <- S0
  initial(E) <- E0
  initial(I) <- I0
  initial(C, zero_every = 7) <- 0
  day <- as.integer(time) + 1
  noise <- Gamma(shape = shape, rate = shape)
  force <- noise * contact[as.integer(day)] * (I + iota)^alpha
  leave_S <- Binomial(S, 1 - exp(-force - mu))
  leave_E <- Binomial(E, p_leave_E)
  leave_I <- Binomial(I, p_leave_I)
  dead_S <- Binomial(leave_S, mu / (force + mu))
  dead_E <- Binomial(leave_E, p_E_dies)
  dead_I <- Binomial(leave_I, p_I_dies)
  born <- Poisson(entering[as.integer(day)])
  update(S) <- S + born - leave_S
  update(E) <- E + leave_S - dead_S - leave_E
  update(I) <- I + leave_E - dead_E - leave_I
  update(C) <- C + leave_I - dead_I
  # A rounded normal is not among odin2's distributions. Exponential(x) has the density x at zero.
  cases <- data()
  zero <- data()
  expected <- rho * C
  width <- sqrt(2 * expected * (1 - rho + psi * psi * expected)) + 1e-18
  below <- if (cases > 0) erfc((expected - cases + 0.5) / width) else 0
  zero ~ Exponential(rate = max((erfc((expected - cases - 0.5) / width) - below) / 2, 1e-18))
})))

simulation_work <- function(generator, pars, particles, recovered) function(seed) {
  system <- dust_system_create(generator, pars, n_particles = particles, dt = DT, seed = seed)
  dust_system_set_state_initial(system)
  dust_system_run_to_time(system, DAYS)
  colSums(dust_system_state(system, index_state = recovered))
}

filter_work <- function(generator, pars, data, particles, dt, calls) {
  filter <- dust_filter_create(generator, 0, data, n_particles = particles, dt = dt, seed = 1)
  function(seed) replicate(calls, dust_likelihood_run(filter, pars))
}

sir_parameters <- function(people, infected, beta, gamma, dt) list(
  S0 = people - infected, I0 = infected, beta = beta * dt / people, p_recover = 1 - exp(-gamma * dt))

sir_work <- function(particles, people, infected)
  simulation_work(sir, sir_parameters(people, infected, 0.3, 0.1, DT), particles, 3)

ages_work <- function(particles, people, contacts) {
  size <- people %/% 16
  pars <- list(contacts = contacts * DT / size, size = size,
               p_onset = 1 - exp(-0.2 * DT), p_recover = 1 - exp(-0.1 * DT))
  simulation_work(ages, pars, particles, 49:64)
}

flu_work <- function(particles, calls, file)
  filter_work(sir, sir_parameters(763, 1, 1.9, 0.48, 1 / 12), read.csv(file), particles, 1 / 12, calls)

measles_work <- function(particles, cases_file, demography_file, values) with(as.list(values), {
  year <- 365.25
  day_of <- function(date) as.numeric(as.Date(date) - as.Date("1950-01-01"))
  reports <- read.csv(cases_file)
  demography <- read.csv(demography_file)
  times <- -2:max(day_of(reports$date))
  daily <- function(column) approx(day_of(demography$date), demography[[column]], times, rule = 2)$y
  population <- daily("population")
  day <- times %% year
  term <- (day >= 7 & day <= 100) | (day >= 115 & day <= 199) |
    (day >= 252 & day <= 300) | (day >= 308 & day <= 356)
  season <- ifelse(term, 1 + amplitude * 0.2411 / 0.7589, 1 - amplitude)
  pars <- list(
    contact = R0 * (gamma + mu) / year * season / population,
    entering = daily("births") * ((1 - cohort) / year + (day >= 251 & day < 252) * cohort),
    S0 = round(population[1] * S_0), E0 = round(population[1] * E_0), I0 = round(population[1] * I_0),
    sigma = sigma / year, recovery = gamma / year, mu = mu / year, alpha = alpha, iota = iota,
    shape = 1 / (sigmaSE^2 * year), rho = rho, psi = psi)
  data <- data.frame(time = day_of(reports$date) + 2, cases = reports$cases, zero = 0)
  filter_work(measles, pars, data, particles, 1, 1)
})
