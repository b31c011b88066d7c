"""The operator's side: read data, debias, train, evaluate, publish and serve."""
