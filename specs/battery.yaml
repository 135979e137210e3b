# A battery buys and sells for a day, against known hourly prices (made up, in cents for a kWh).
name: A day's trading with a battery
params: {price: data/prices.csv, capacity: 10, power: 3, wear: 2}
time: {hour: price} # a step for each row of the table
variables: {charge: 0..capacity}
decisions:
  buy: -min(power, charge)..min(power, capacity - charge) # below 0, it sells
next: {charge: charge + buy}
reward: -price[hour] * buy - wear * max(-buy, 0)
start: {charge: 0}
# The optimum of the same problem as a linear program over the hours' purchases and sales.
expect: {start_value: 440}
