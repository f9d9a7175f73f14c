# A gene that is switched on at time 0. gene.csv counts cells by their spots, and is made up.
species: {off: 1, on: 0, rna: 0}
parameters: {kon: 1, koff: 1.5, make: 12}
reactions:
  activation: off -> on @ kon * off
  inactivation: on -> off @ koff * on
  transcription: on -> on + rna @ make * on
  decay: rna -> 0 @ rna
observations:
  spots: binomial(rna, 0.9)
