# One item has a cheap, slow supplier and a dear, quick one. Unmet demand waits, up to a limit.
criterion: average
params: {slow: 4, quick: 1, most: 12, room: 80, backlog: 40, mean: 6, premium: 4}
variables:
  stock: -backlog..room
  due[k in 1..slow - 1]: 0..(2 * most if k < quick else most)    # arrives in k periods
decisions: {regular: 0..most, express: 0..most}
random: {demand: poisson(mean)}
let:
  coming[k in 1..slow]: (due[k] if k < slow else regular) + (express if k == quick else 0)
  net: stock - demand
next:
  stock: clip(net + coming[1], -backlog, room)
  due[k]: coming[k + 1]
cost: 2 * regular + (2 + premium) * express + max(net, 0) + 19 * max(-net, 0)
start: {stock: 0, due: 0}
