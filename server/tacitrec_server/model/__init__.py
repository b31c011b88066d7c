"""The scorer: a set encoder for relevance, a factor model for ratings, and the head that joins them."""
