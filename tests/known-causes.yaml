# What the explorer and the simulator find today, by cause. Any other finding fails them.
# A finding has a cause if it matches one of the cause's signs. See docs/searching.md.
[]
