"""Has a model seen this dataset? Three probes with their controls, and a search of a corpus."""
