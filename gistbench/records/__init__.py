"""The records that every layer shares. `gistbench.schema` offers the public ones."""
