"""The functions and classes of the Python API, over the same runner as the command line."""
