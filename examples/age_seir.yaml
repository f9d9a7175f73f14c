# SEIR in three age groups and two towns, with a lockdown. Time is in days; the numbers are made up.
axes:
  age: [child, adult, senior]
  patch: [city, village]
species:
  S[age, patch]: population[age, patch] - I[age, patch]
  E[age, patch]: 0
  I[age, patch]: [[0, 0], [10, 0], [0, 0]]
  R[age, patch]: 0
parameters:
  population[age, patch]: [[1600, 400], [4800, 1000], [1600, 600]]
  contacts[age, age]: [[9, 5, 1], [1.7, 8, 1.3], [0.9, 3.4, 3]]  # per day, of the row's age
  mixing[patch, patch]: [[0.98, 0.02], [0.08, 0.92]]             # where those contacts are made
  beta: 0.045     # infections per contact
  sigma: 1/3      # 1 / mean latent period
  gamma: 1/5      # 1 / mean infectious period
  lockdown_day: 30
  activity: {steps: {0: 1, lockdown_day: 0.35}}
definitions:
  prevalence[age, patch]: I[age, patch] / population[age, patch]
  exposure[age, patch]: sum(mixing[patch, q] * prevalence[age, q] for q in patch)
  force[age, patch]: activity * beta * sum(contacts[age, b] * exposure[b, patch] for b in age)
reactions:
  infection[age, patch]: S[age, patch] -> E[age, patch] @ force[age, patch] * S[age, patch]
  onset[age, patch]: E[age, patch] -> I[age, patch] @ mass_action(sigma)
  recovery[age, patch]: I[age, patch] -> R[age, patch] @ mass_action(gamma)
