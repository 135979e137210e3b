# Seven stations: three that take in work, and feed a line of the others. Arrivals are routed to one
# of the three, and a floating server helps at any one station. 4,782,969 states.
criterion: average
params: {stations: 7, entries: 3, room: 8, arrive: 1.1, help: 0.5, penalty: 20}
variables:
  queue[i in 1..stations]: 0..room
decisions:
  route: 1..entries
  helped: 1..stations
let:
  speed[i in 1..stations]: (0.35 + 0.05 * i if i <= entries else 1.6 - 0.05 * i) + help * (helped == i)
  holding[i in 1..stations]: (1 + 0.1 * i) * queue[i]
events:
  arrival[i in 1..entries]:
    rate: arrive * (route == i)
    next:
      queue[i]: min(queue[i] + 1, room)
    cost: penalty * (queue[i] == room)
  intake[i in 1..entries]:
    rate: speed[i] * (queue[i] > 0) * (queue[entries + 1] < room)
    next:
      queue[i]: queue[i] - 1
      queue[entries + 1]: queue[entries + 1] + 1
  pass[i in entries + 1..stations - 1]:
    rate: speed[i] * (queue[i] > 0) * (queue[i + 1] < room)
    next:
      queue[i]: queue[i] - 1
      queue[i + 1]: queue[i + 1] + 1
  leave:
    rate: speed[stations] * (queue[stations] > 0)
    next:
      queue[stations]: queue[stations] - 1
  give_up[i in 1..stations]:
    rate: 0.01 * queue[i]
    next:
      queue[i]: queue[i] - 1
    cost: penalty
cost_rate: sum(holding)
start: {queue: 0}
