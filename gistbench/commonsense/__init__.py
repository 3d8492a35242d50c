"""All of `gistbench commonsense`: accuracy on general questions, to see what tuning has cost."""
