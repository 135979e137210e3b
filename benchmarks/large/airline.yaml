# Two flights feed a hub and two leave it. In each period, an airline opens or closes each route, and at most one request comes.
params:
  seats: 14
  periods: 100
  fare: [100, 120, 90, 140, 160, 200, 170, 230]
  share: [0.12, 0.1, 0.12, 0.1, 0.08, 0.06, 0.08, 0.06]
  uses:    # by route, then flight
    - [1, 0, 0, 0]
    - [0, 1, 0, 0]
    - [0, 0, 1, 0]
    - [0, 0, 0, 1]
    - [1, 0, 1, 0]
    - [1, 0, 0, 1]
    - [0, 1, 1, 0]
    - [0, 1, 0, 1]
time: {period: 1..periods}
variables:
  free[f in 0..3]: 0..seats
decisions:
  open[r in 0..7]: 0..all(free[f] >= uses[r][f] for f in 0..3)
random:
  comes: bernoulli(0.6 + 0.3 * period / periods)
  route: choice([each / sum(share) for each in share])
let:
  sold: comes and open[route]
next:
  free[f]: free[f] - sold * uses[route][f]
reward: sold * fare[route] * (1 + 0.5 * period / periods)
start: {free: seats}
