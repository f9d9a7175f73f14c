# The circadian oscillator of Vilar, Kueh, Barkai and Leibler, PNAS 99:5988 (2002). Time is in hours.
# An activator A drives its own gene and that of a repressor R, which traps it in the complex C.
species:
  gene_A: 1
  gene_R: 1
  gene_A_on: 0
  gene_R_on: 0
  mRNA_A: 0
  mRNA_R: 0
  A: 0
  R: 0
  C: 0
parameters:
  alpha_A: 50
  alpha_A_on: 500
  alpha_R: 0.01
  alpha_R_on: 50
  beta_A: 50
  beta_R: 5
  gamma_A: 1
  gamma_R: 1
  gamma_C: 2
  theta_A: 50
  theta_R: 100
  delta_mRNA_A: 10
  delta_mRNA_R: 0.5
  delta_A: 1
  delta_R: 0.2
reactions:
  switch_on_A: gene_A + A -> gene_A_on @ mass_action(gamma_A)
  switch_on_R: gene_R + A -> gene_R_on @ mass_action(gamma_R)
  switch_off_A: gene_A_on -> gene_A + A @ mass_action(theta_A)
  switch_off_R: gene_R_on -> gene_R + A @ mass_action(theta_R)
  leak_A: gene_A -> gene_A + mRNA_A @ mass_action(alpha_A)
  leak_R: gene_R -> gene_R + mRNA_R @ mass_action(alpha_R)
  transcribe_A: gene_A_on -> gene_A_on + mRNA_A @ mass_action(alpha_A_on)
  transcribe_R: gene_R_on -> gene_R_on + mRNA_R @ mass_action(alpha_R_on)
  translate_A: mRNA_A -> mRNA_A + A @ mass_action(beta_A)
  translate_R: mRNA_R -> mRNA_R + R @ mass_action(beta_R)
  trap: A + R -> C @ mass_action(gamma_C)
  degrade_trapped_A: C -> R @ mass_action(delta_A)
  degrade_mRNA_A: mRNA_A -> 0 @ mass_action(delta_mRNA_A)
  degrade_mRNA_R: mRNA_R -> 0 @ mass_action(delta_mRNA_R)
  degrade_A: A -> 0 @ mass_action(delta_A)
  degrade_R: R -> 0 @ mass_action(delta_R)
