"""Has a model seen this dataset? Three probes with their controls, and a search of a corpus."""

DEFAULT_QUESTIONS = 200
FEWEST_QUESTIONS = 10
MOST_QUESTIONS = 5000
