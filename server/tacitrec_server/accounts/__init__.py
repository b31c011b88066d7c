"""Groups of contributors, published as averages: representative accounts and the objective panel."""
