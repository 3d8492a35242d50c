"""Every prompt, and the reading of its reply. Changing a prompt bumps `PROTOCOL_VERSION`.

The work is in the last user message, one item a line, and what many calls share comes first.
"""
