# Fish are counted by age, and the oldest class gathers the rest. Recruits follow Beverton and Holt, with noise.
discount: 0.95
params:
  ages: 4
  points: 26
  efforts: 21
  top: 100
  weight: {1: 0.3, 2: 0.9, 3: 1.7, 4: 2.6, 5: 3.3}
  mature: {1: 0, 2: 0.4, 3: 0.9, 4: 1, 5: 1}
  selected: {1: 0.1, 2: 0.5, 3: 0.9, 4: 1, 5: 1}
variables:
  fish[age in 1..ages]: linspace(0, top, points)
decisions:
  effort: linspace(0, 1.5, efforts)
random:
  luck: lognormal(-0.08, 0.4, n=15)
let:
  caught[age in 1..ages]: fish[age] * (1 - exp(-selected[age] * effort))
  alive[age in 1..ages]: (fish[age] - caught[age]) * exp(-0.3)
  spawners: sum(weight[age] * mature[age] * fish[age] for age in 1..ages)
next:
  fish[1]: min(luck * 60 * spawners / (25 + spawners), top)
  fish[age in 2..ages - 1]: alive[age - 1]
  fish[ages]: min(alive[ages - 1] + alive[ages], top)
reward: sum(weight[age] * caught[age] for age in 1..ages) - 20 * effort
start: {fish: 30}
