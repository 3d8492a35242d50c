"""What a user can ask for, as typed and validated records.

Flags, study files and Python's keywords all build these, so an option is declared once. A field's
name is its flag's, with underscores.

    base     the record that the others extend, and the kinds of value that they share
    logs     how to read someone's own log
    calls    endpoints, spending and limits, for every command that calls a language model
    runs     what a run measures

`--help` loads this package, so it imports nothing heavy.
"""
