# Wear is hidden, and inspections err. When is one worth its price?
name: Inspection
description: A machine wears unseen. Run it, pay for a noisy inspection, or replace it.
discount: 0.95
params:
  wear: 0.05                     # the chance that a sound machine wears in a step
  miss: 0.1                      # the chance that an inspection passes a worn machine
start: sound
transitions:
  sound: {run: &ageing {sound: rest, worn: wear}, inspect: *ageing, replace: sound}
  worn: {run: worn, inspect: worn, replace: sound}
observations:
  inspect:
    sound: {pass: 0.95, fail: 0.05}
    worn: {pass: miss, fail: rest}
  "*": {"*": nothing}
costs:                           # a worn machine spoils work worth 10 a step
  sound: {inspect: 2, replace: 30}
  worn: {run: 10, inspect: 12, replace: 30}
expect:
  tolerance: 1e-3
  start_value: 52.3139
