"""The stages of the protocol, a module each. `pipeline` puts them in order."""
