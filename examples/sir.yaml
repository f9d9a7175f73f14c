# An outbreak with a basic reproduction number of 3. Time is in days.
species: {S: N - I, I: 10, R: 0}
parameters: {N: 1000, R0: 3, gamma: 0.1, beta: R0 * gamma}
reactions:
  infection: S + I -> 2 I @ mass_action(beta / N)
  recovery: I -> R @ mass_action(gamma)
