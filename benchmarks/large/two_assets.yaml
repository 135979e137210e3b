# A household holds cash, and a fund that pays more but costs something to pay into or draw on.
discount: 0.95
params: {cash_points: 90, fund_points: 90, incomes: 7, fixed: 0.02, convex: 0.1}
variables:
  cash: linspace(0, 10, cash_points, power=2)
  fund: linspace(0, 30, fund_points)
  z: rouwenhorst(incomes, 0.9, 0.2)
decisions:
  keep_cash: linspace(0, 10, cash_points, power=2)
  keep_fund: linspace(0, 30, fund_points)
let:
  deposit: keep_fund - fund
  charge: fixed * (deposit != 0) + convex * deposit ** 2 / (1 + fund)
  spent: 1.01 * cash + 0.045 * fund + exp(z) - deposit - charge - keep_cash
allowed: spent > 0
next: {cash: keep_cash, fund: keep_fund}
reward: log(spent)
start: {cash: 0, fund: 0}
