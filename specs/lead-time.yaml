# An order takes `lead` days to arrive, and unmet demand is lost. What is on its way is state too.
name: Lost sales with a lead time
criterion: average
params: {lead: 2, shelf: 20, most: 8, holding: 1, shortage: 4}
variables:
  stock: 0..shelf                      # on the shelf this morning
  coming[days in 1..lead - 1]: 0..most # arrives in so many days
decisions: {order: 0..most}
random: {demand: poisson(5)}
let:
  left: max(stock - demand, 0)
  due[days in 1..lead]: coming[days] if days < lead else order
next:
  stock: min(left + due[1], shelf)
  coming[days]: due[days + 1]
cost: holding * left + shortage * max(demand - stock, 0)
start: {stock: 0, coming: 0}
# Zipkin (2008), "Old and new methods for lost-sales inventory systems", has the optimal costs
# 4.04, 4.40, 4.60 and 4.73 for leads of 1 to 4.
expect: {gain: 4.40, tolerance: 0.005}
