"""HD-CNN (Yan et al., ICCV 2015) as a plain PyTorch library. Equation numbers are that paper's."""
