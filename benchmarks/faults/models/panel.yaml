# Four cells that share nothing random. The counts in panel.csv are made up.
axes: {cell: 4}
species: {"M[cell]": 0}
parameters: {"k[cell]": 2.0, g: 0.5}
reactions:
  make[cell]: 0 -> M[cell] @ k[cell]
  lose[cell]: M[cell] -> 0 @ g * M[cell]
observations:
  seen[cell]: poisson(M[cell] + 0.1)
