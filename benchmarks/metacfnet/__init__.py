"""CFNet (Deng et al., 2019) and MetaCFNet (Fukuma, 2021) on the DeepCF splits. See docs/metacfnet.md."""
