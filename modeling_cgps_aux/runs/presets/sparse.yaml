# Spilsbury & Ilin (2022): factored attention, with an L1 penalty on word-attribute correlations.
extends: factored
sparsity: 0.1
