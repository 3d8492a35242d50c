"""The stages of the protocol, a module each. `stages` puts them in order."""
