"""Citation quality by the CiteEval method (arXiv 2506.01829). It moves no GISTBench score."""
