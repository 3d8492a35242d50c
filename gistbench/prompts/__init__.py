"""Every prompt of the protocol, and the reading of its reply.

The work is in the last user message, one item a line, and what many calls share comes first. Each
prompt puts its instruction after the items, and shows no example that a small model could copy. No
line of an instruction may start with `[` or `Interest:`, since servers may read those as work.
"""
