"""A module for each public dataset, with its record and a reader of its publisher's files."""
