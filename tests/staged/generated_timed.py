"""Random rule specs in continuous time."""

from tests.staged.generated import Maker


def with_duration(seed, criterion):
    maker = Maker(seed, criterion)
    spec, pick = maker.made(), maker.pick
    lean, drawn = maker.count(*maker.decided), pick(*maker.drawn, "wait")
    spec.setdefault("random", {})["wait"] = pick("poisson(1.5)", f"binomial(2, 1 / (2 + {lean}))")
    spec["duration"] = pick(
        "2.5",
        f"0.5 + {lean} / 3",
        f"0.2 + {drawn}",
        f"wait * (1 + {lean})",
        f"0.1 + {lean} * {drawn}",
    )
    rate = "reward_rate" if "reward" in spec else "cost_rate"
    spec[rate] = pick("0", f"{maker.count()} / 2", f"1 - {drawn}", f"{lean} * wait")
    return spec


class EventMaker(Maker):
    def event(self, name, rate, following, pays="0"):
        self.spec["events"][name] = {"rate": rate, "next": following, self.word: pays}

    def station(self, k):
        spec, x, a, room = self.spec, f"x{k}", f"a{k}", self.random.randint(2, 4)
        spec["variables"][x], speed = f"0..{room}", self.pick("0.7", "3", f"0.4 * {x}")
        if domain := self.pick("0..2", f"0..min({x}, 2)", f"{x}..{x} + 1", ["0", x], None):
            spec["decisions"][a], speed = domain, f"(0.3 + {a} / 2)"
            self.decided.append(a)
            self.terms.append(self.pick(f"-{a}", f"-0.3 * {a} ** 2", "0"))
        batch = self.draw(f"b{k}") if self.sometimes(0.6) else "1"
        rate = self.pick("0.8", f"1 / (1 + {self.count(*self.decided)})")
        if self.sometimes(0.5):
            fits = f"{rate} * ({x} + {batch} <= {room})"
            self.event(f"come{k}", fits, {x: f"{x} + {batch}"}, self.pick("0", f"2 * {batch}"))
        else:
            self.event(f"come{k}", rate, {x: f"min({x} + {batch}, {room})"}, f"3 * ({x} < {room})")
        onward = {y: f"min({y} + 1, 2)" for y in self.counts[-1:] if self.sometimes(0.5)}
        self.event(f"go{k}", f"{speed} * ({x} > 0)", {x: f"{x} - 1"} | onward, f"1 / {x}")
        self.counts.append(x)
        self.terms.append(self.pick(f"-{x} / 2", f"-{x} * {batch}"))

    def machine(self, k):
        m = f"m{k}"
        self.spec["variables"][m] = ["up", "down"]
        self.event(f"fail{k}", f"0.1 * (1 + {self.count(*self.decided)})", {m: "down"}, "-2")
        self.event(f"mend{k}", f"({m} == down) * {self.pick('2', self.draw(f'r{k}'))}", {m: "up"})
        self.terms.append(f"({m} == up)")

    def level(self, k):
        w = f"w{k}"
        self.spec["variables"][w] = "linspace(0, 2, 4)"
        self.event(f"rain{k}", "0.5", {w: f"min({w} + 0.4 * {self.count()} + 0.3, 2)"})
        self.event(f"drain{k}", f"sqrt({w})", {w: f"0.6 * {w}"}, w)

    def made(self):
        spec, ends, self.word = self.spec, self.criterion != "average", self.pick("reward", "cost")
        spec |= {"discount": self.pick(0.1, 0.9, 0.99)} if ends else {"criterion": "average"}
        spec["events"] = {}
        self.station(0)
        for k in range(1, self.random.randint(1, 3)):
            self.pick(self.station, self.station, self.machine, self.level)(k)
        never = "-inf" if self.word == "reward" else "inf"
        if self.decided and self.sometimes():
            self.terms.append(f"({never} if {self.decided[0]} == 2 and x0 < 3 else 0)")
        if ends and self.sometimes():
            spec["terminal"] = "x0 == 2"
            spec[f"terminal_{self.word}"] = self.pick("-3", "x0", never)
        if ends and self.decided and self.sometimes():
            # An action under which nothing more happens.
            for event in spec["events"].values():
                event["rate"] = f"({event['rate']}) * ({self.decided[0]} != 1)"
        spec[f"{self.word}_rate"] = " + ".join(self.terms)
        return {key: value for key, value in spec.items() if value != {}}


def with_events(seed, criterion):
    return EventMaker(seed, criterion).made()
