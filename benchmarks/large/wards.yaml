# Each ward books planned patients. Emergencies that find it full go to the next ward, or else are diverted.
discount: 0.98
params:
  count: 4
  beds: 14
  most: 3
  urgent: [1.5, 2, 1, 1.2, 0.8]
  discharge: [0.25, 0.3, 0.2, 0.22, 0.15]
  fee: [5, 4, 7, 6, 8]
variables:
  full[w in 0..count - 1]: 0..beds
decisions:
  book[w in 0..count - 1]: 0..min(most, beds - full[w])
random:
  leaving[w in 0..count - 1]: binomial(full[w], discharge[w])
  arriving[w in 0..count - 1]: poisson(urgent[w])
let:
  wanted[w in 0..count - 1]: full[w] + book[w] - leaving[w] + arriving[w]
  excess[w in 0..count - 1]: max(wanted[w] - beds, 0)
  taken[w in 0..count - 1]: min(excess[w - 1], max(beds - wanted[w], 0)) if w > 0 else 0
next:
  full[w]: min(wanted[w], beds) + taken[w]
reward: sum(fee[w] * book[w] for w in 0..count - 1) - 3 * sum(taken) - 25 * (sum(excess) - sum(taken))
start: {full: 0}
