"""CFNet (Deng et al., 2019) and MetaCFNet (Fukuma, 2021) on DeepCF's splits: docs/results/accuracy.md."""
