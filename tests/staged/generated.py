"""Random rule specs, made of the pieces that real ones have."""

import random

CRITERIA = ("discounted", "finite", "average", "time")


class Maker:
    def __init__(self, seed, criterion, scale=1):
        self.random, self.criterion, self.scale = (
            random.Random(f"{seed}{criterion}"),
            criterion,
            scale,
        )
        self.spec = {key: {} for key in ("params", "variables", "decisions", "random", "next")}
        self.terms, self.conditions = [], []
        # Formulas that are whole numbers of 0 or more, and that other pieces may lean on.
        self.counts, self.decided, self.drawn = [], [], []

    def pick(self, *options):
        return self.random.choice(options)

    def sometimes(self, chance=0.3):
        return self.random.random() < chance

    def count(self, *others):
        return self.pick(*self.counts, *others, *["t"] * (self.criterion == "time"), "1")

    def draw(self, name):
        size, lean = self.random.randint(1, 3), self.count(*self.decided)
        self.spec["random"][name] = self.pick(
            f"poisson({size} / 2)",
            f"min(poisson(0.5 + {lean} / 4), 3)",
            f"binomial(min({self.count(*self.drawn)}, 3) + 1, 0.4)",
            f"bernoulli(0.2 + 0.5 / (1 + {lean}))",
            f"choice([0, 1, 3], [0.3, 0.5 / (1 + {lean}), rest])",
            {"0": 0.25, "1": 0.5, "2": "rest"},
        )
        self.drawn.append(name)
        return name

    def stock(self, k):
        x, a, most = f"x{k}", f"a{k}", self.random.randint(2, 5) * self.scale
        self.spec["variables"][x] = f"0..{most}"
        self.counts.append(x)
        bought = a
        domain = self.pick(
            "0..2", f"0..min({most} - {x}, 3)", f"{x}..{x} + 1", f"[0, {x}, 2]", None
        )
        if self.decided and self.sometimes():
            domain = f"0..max(2 - {self.decided[-1]}, 0)"
        if domain:
            self.spec["decisions"][a] = domain if domain[0] != "[" else ["0", x, "2"]
            self.decided.append(a)
            self.terms.append(self.pick(f"-{a}", f"-2 * ({a} > 0)", f"-0.3 * {a} ** 2", "0"))
        if domain and self.sometimes():
            # What is bought arrives a step later.
            bought = f"p{k}"
            self.spec["variables"][bought], self.spec["next"][bought] = "0..2", f"min({a}, 2)"
        bought = bought if domain else "1"
        demand = self.pick(*self.drawn) if self.drawn and self.sometimes() else self.draw(f"d{k}")
        self.spec["next"][x] = f"clip({x} + {bought} - {demand}, 0, {most})"
        self.terms += [f"{self.pick(3, 2.5)} * min({demand}, {x})", self.pick(f"-{x} / 4", "0")]

    def mode(self, k):
        m, flip = f"m{k}", self.draw(f"f{k}")
        self.spec["variables"][m] = ["calm", "busy", "down"]
        self.spec["params"][f"pay{k}"] = {"calm": 1, "busy": 3, "down": -2}
        self.spec["params"][f"tab{k}"] = [2, 0, 1, 4]
        lean = self.count(*self.decided)
        self.spec["next"][m] = (
            f"calm if {flip} == 0 else busy if {flip} + {lean} < 3 and {m} != down else down"
        )
        self.terms.append(self.pick(f"pay{k}[{m}]", f"pay{k}[{m}] * tab{k}[({lean} + {flip}) % 4]"))

    def wealth(self, k):
        w, c, n = f"w{k}", f"c{k}", self.random.randint(4, 7) * self.scale
        grid = self.pick(f"linspace(0, 3, {n})", f"linspace(0, 3, {n}, power=2)")
        self.spec["variables"][w] = grid
        pay = f"0.4 + {self.count()} / 10"
        if self.sometimes(0.5):
            self.spec["variables"][f"z{k}"] = self.pick(
                "rouwenhorst(3, 0.7, 0.2)", "tauchen(3, 0.5, 0.2)"
            )
            pay = f"0.5 * exp(z{k})"
        utility = self.pick("sqrt({})", "log({})", "-1 / ({})", "({}) ** 0.3")
        if self.sometimes(0.5):
            self.spec["decisions"][c], self.spec["next"][w] = grid, c
            spent = f"{w} + {pay} - {c}"
            self.conditions.append(f"{spent} > 0")
        else:
            self.spec["decisions"][c] = self.pick("[0.2, 0.5, 0.9]", f"linspace(0.1, {w} + 0.3, 3)")
            spent, shock = c, self.draw(f"e{k}") if self.sometimes(0.5) else "1"
            self.spec["next"][w] = f"clip(0.9 * {w} - {c} + {pay} * {shock}, 0, 3)"
        self.terms.append(utility.format(spent))

    def clock(self, k):
        day, length = f"day{k}", self.random.randint(2, 4)
        self.spec["variables"][day] = f"0..{length - 1}"
        ages = self.criterion != "average" and self.sometimes()
        self.spec["next"][day] = (
            f"min({day} + 1, {length - 1})" if ages else f"({day} + 1) % {length}"
        )
        self.counts.append(day)
        self.terms.append(f"{day} / 2")

    def extras(self):
        spec, ends = self.spec, self.criterion != "average"
        one, other = self.count(*self.decided), self.count(*self.decided, *self.drawn)
        forms = (
            "-abs({} - {})", "floor(({} + 1) / 2.5 * {})", "sin({} + {})", "-ceil({} / 3 + {})",
            "({} + 2) // ({} + 1)", "round(cos({}) * {})", "exp(-{} - {})", "(not {}) - ({} >= 1)",
        )  # fmt: skip
        self.terms.append(self.pick(*forms).format(one, other))
        if self.decided and self.sometimes():
            a = self.decided[0]
            self.terms.append(f"(-inf if {a} == 2 and {self.count()} < 2 else 0)")
        stocks = [name for name in spec["variables"] if name[0] == "x"]
        if stocks and ends and self.sometimes(0.15):
            self.terms.append(f"log({stocks[0]} < {spec['variables'][stocks[0]][3:]})")
        if stocks and ends and self.sometimes():
            spec["terminal"] = (
                f"{stocks[0]} == {self.pick('0', '1', 't' if 'time' in spec else '0')}"
            )
            spec["terminal_reward"] = self.pick("-3", f"2 * {stocks[-1]}", "-inf")
        if len(stocks) > 1 and self.sometimes(0.5):
            x, y, room = *stocks[:2], self.random.randint(1, 4)
            spec["where"] = f"{x} + {y} <= {room}"
            spec["let"] = {"kept": f"min({spec['next'][x]}, {room})"}
            spec["next"][x], spec["next"][y] = "kept", f"min({spec['next'][y]}, {room} - kept)"

    def made(self):
        spec = self.spec
        spec |= {
            "discounted": {"discount": self.pick(0.5, 0.9, 0.99)},
            "finite": {"horizon": self.random.randint(1, 6), "final_reward": 1},
            "average": {"criterion": "average"},
            "time": {"time": {"t": "0..4"}, "discount": self.pick(0.9, 1)},
        }[self.criterion]
        for k in range(self.random.randint(1, 3)):
            self.pick(self.stock, self.stock, self.stock, self.mode, self.wealth, self.clock)(k)
        self.extras()
        total = " + ".join(self.terms)
        spec |= (
            {"cost": f"-({total})"}
            if "terminal" not in spec and "final_reward" not in spec and self.sometimes()
            else {"reward": total}
        )
        if self.conditions:
            spec["allowed"] = " and ".join(self.conditions)
        for name, domain in spec["decisions"].items():
            if domain == "[0.2, 0.5, 0.9]":
                spec["decisions"][name] = [0.2, 0.5, 0.9]
        return {key: value for key, value in spec.items() if value != {}}


def generated(seed, criterion, scale=1):
    return Maker(seed, criterion, scale).made()
