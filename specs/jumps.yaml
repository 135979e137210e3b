# Two cells pay and throw you elsewhere, and the edge costs 1, as in Sutton and Barto's book.
name: The 5x5 world
discount: 0.9
grid:
  map: |
    . A . B .
    . . . . .
    . . . b .
    . . . . .
    . a . . .
  bump_reward: -1
  cells:
    A: {jump: a, reward: 10}
    B: {jump: b, reward: 5}
    a: {}
    b: {}
expect:      # from A: collect 10, walk four steps back up, and so on for ever
  values: {r0c1: 10 / (1 - 0.9 ** 5)}
