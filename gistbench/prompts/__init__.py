"""Every prompt of the protocol, and the reading of its reply.

The work is in the last user message, one item a line, and what many calls share comes first.
"""
