"""All of `gistbench smoke-test`: does every stage work, before a long run is paid for?"""
