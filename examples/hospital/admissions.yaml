# Influenza admissions in one region. Transmission takes a random step each week.
calendar: 2023-09-30
species:
  S: round(susceptible * population)
  E: round(0.7 * seeded * population)
  I: round(seeded * population)
  H: round(severe * 1.5 * seeded * population)
parameters:
  population: 7000000
  susceptible: 0.6                              # the share at the start
  seeded: 0.0001                                # the share that is infectious at the start
  severe: 0.008                                 # the chance that an infection ends in hospital
  drift: 0.05                                   # of the logarithm of R, in a week
  size: 50                                      # of the reports; more is closer to Poisson
  log_R: {initial: "normal(0.1, 0.1)"}
definitions:
  Rt: exp(log_R) * S / (susceptible * population)
reactions:
  infection: S -> E @ exp(log_R) * S * (I + 10) / (2 * susceptible * population)   # 10 are visitors
  onset: E -> I @ E / 1.4
  recovery: I -> 0 @ (1 - severe) * I / 2
  worsening: I -> H @ severe * I / 2
  admission: H -> 0 @ H / 3
events:
  step: {every: 7, first: 7, set: {log_R: "normal(log_R, drift)"}}
observations:
  admissions: {law: "negative_binomial(mean=admission + 0.5, size=size)", over: 7}
record: [admissions, Rt]
