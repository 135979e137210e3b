# Goods keep for `life` days, and the oldest sell first. Too large an order is thrown away.
name: Perishable stock
criterion: average
params: {life: 2, most: 10, price: 1, unit_cost: 0.5}
variables:
  stock[age in 1..life]: 0..most       # 1 is the freshest
decisions: {order: 0..most}
random: {demand: poisson(5)}
let:
  unmet[age in 1..life]: max(demand - sum(stock[j] for j in age + 1..life), 0)   # by older stock
next:
  stock[1]: order
  stock[age]: max(stock[age - 1] - unmet[age - 1], 0)
reward: price * min(demand, sum(stock)) - unit_cost * order
start: {stock: 0}
# Hendrix and others (2019), "On computing optimal policies in perishable inventory control using
# value iteration", have the gains 2.22, 2.40 and 2.47 for lives of 2 to 4.
expect: {gain: 2.22, tolerance: 0.005}
