"""Whether the oracle, the judge and the cited evidence can be trusted."""
