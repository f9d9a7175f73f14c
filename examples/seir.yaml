# An outbreak in a closed population of 200. Time is in days; run it for 200.
species: {S: 195, E: 3, I: 2, R: 0}
parameters:
  beta: 0.3    # infectious contacts per infectious person per day
  sigma: 0.2   # 1 / mean latent period
  gamma: 0.1   # 1 / mean infectious period
definitions:
  N: S + E + I + R
reactions:
  infection: S -> E @ beta * S * I / N
  progression: E -> I @ mass_action(sigma)
  recovery: I -> R @ mass_action(gamma)
