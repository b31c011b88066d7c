"""Which items are good, whatever their popularity, and how much each rater should count."""
