# A worker earns until retirement, and chooses each year how much to spend. The rest is saved.
name: Saving over a life
params: {wage: 3, retires: 65, most: 60}
time: {age: 25..84} # a step for each age
variables: {wealth: 0..most}
decisions:
  spend: max(cash - most, 0)..cash
let:
  cash: wealth + (wage if age < retires else 0)
next: {wealth: cash - spend}
reward: sqrt(spend)
start: {wealth: 0}
# With no interest and no discount, it is best to spread 40 wages evenly over 60 years.
expect: {start_value: 60 * sqrt(2), policy: {wealth=0: spend=2}}
