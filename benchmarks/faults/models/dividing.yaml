# A cell that grows, makes a protein, and divides. Its volume is a variable.
species: {P: 20}
parameters: {growth: 0.7, make: 30}
variables:
  volume: {initial: 1, rate: growth * volume}
reactions:
  synthesis: 0 -> P @ make * volume
  decay: P -> 0 @ 0.2 * P
events:
  divide: {when: volume >= 2, set: {volume: volume / 2, P: "binomial(P, 0.5)"}}
