"""Small training scripts at random. Each ends when it is run, and needs only torch."""

import textwrap

HEADER = """\
import itertools, math
import torch
from torch.optim.lr_scheduler import *
from torch.utils.data import DataLoader
weights = [torch.zeros(1, requires_grad=True)]
opt = torch.optim.SGD(weights, lr=0.1)
def set_rate(rate):
    for group in opt.param_groups:
        group["lr"] = rate
def get_rate():
    return opt.param_groups[0]["lr"]
def noise(_state=[7]):
    _state[0] = _state[0] * 31 % 101
    return torch.tensor(_state[0] / 101).item()
class Counter:
    def __init__(self):
        self.n = 0
    def tick(self, by=1):
        self.n += by
        return self.n
def make_counter():
    n = 0
    def tick():
        nonlocal n
        n += 1
        return n
    return tick
counter, tick, state, history, a, b, c, flag, mode = Counter(), make_counter(), {"n": 0}, [], 0, 1, 0, False, "warm"
"""
VARIABLES = ("a", "b", "c", "counter.n", "state['n']")
DEEPEST_LOOP = 3


def indented(text):
    return textwrap.indent(text, "    ")


class Writer:
    def __init__(self, rng):
        self.rng, self.functions, self.names = rng, [], 0
        self.has_scheduler = rng.random() < 0.5
        # A loop is taken not to be left for a loss, so the noise must not reach a condition by way of the rate.
        self.has_noise = rng.random() < 0.2

    def pick(self, *options):
        """One of the options. A function among them is called only if it is picked."""
        option = self.rng.choice(options)
        return option() if callable(option) else option

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def small(self, low=1, high=6):
        return self.rng.randint(low, high)

    def whole(self, indices):
        """An expression for a whole number that is not negative."""
        one, other = (self.rng.choice([*VARIABLES, *indices, *indices]) for _ in range(2))
        return self.pick(
            *[one] * 8,
            f"({one} + {other})",
            f"({one} * {self.small()} + {other})",
            f"({one} // {self.small(2)})",
            f"({one} % {self.small(2)})",
            f"min({one}, {self.small(1, 20)})",
            f"abs({one} - {other})",
            f"int({one} * 0.3)",
            f"round({one} / 2)",
            f"({one} or {self.small()})",
            f"sum({one} >= m for m in (2, 5, 9))",
            f"[3, 1, 4][{one} % 3]",
            "tick()",
            "counter.tick()",
        )

    def condition(self, indices):
        value, period = self.whole(indices), self.small(2, 5)
        return self.pick(
            *[f"({value} + 1) % {period} == 0", f"{value} >= {self.small(1, 30)}", f"{value} < {self.small(1, 9)}"] * 2,
            f"{value} % {period}",
            f"{value} == {self.small(0, 9)}",
            f"{value} in (1, 4, 6)",
            f"2 < {value} <= 8",
            "flag" if self.has_noise else f"get_rate() > {self.pick(0.0123, 0.0456)}",
            lambda: self.pick("flag", "not flag", "flag", "mode == 'warm'", "len(history) > 3"),
            lambda: f"({self.condition(indices)} {self.pick('and', 'or')} {self.condition(indices)})",
            lambda: f"not ({self.condition(indices)})",
        )

    def factor(self, value):
        return self.pick(
            f"1 / (1 + {value})",
            f"0.9 ** ({value} % 50)",
            f"min(1, ({value} + 1) / {self.small(2, 12)})",
            f"0.5 * (1.1 + math.cos(math.pi * {value} / {self.small(5, 40)}))",
            f"({value} + 1) ** -0.5",
            f"(0.3 if {value} < {self.small()} else 0.7)",
        )

    def scheduler(self, depth=0):
        simple = (
            f"StepLR(opt, {self.small()}, 0.9)",
            f"MultiStepLR(opt, [{self.small(0)}, {self.small(6, 20)}], 0.5)",
            "ExponentialLR(opt, 0.97)",
            f"LinearLR(opt, 0.25, {self.pick(1.0, 0.1)}, {self.small(1, 12)})",
            f"ConstantLR(opt, 0.5, {self.small(0, 9)})",
            f"PolynomialLR(opt, {self.small(5, 60)}, {self.pick(1, 2)})",
            f"CosineAnnealingLR(opt, {self.small(3, 40)}, {self.pick(0, 0.001)})",
            f"CosineAnnealingWarmRestarts(opt, {self.small(2, 9)}, {self.pick(1, 2)}, {self.pick(0, 0.001)})",
            f"CyclicLR(opt, 0.01, 0.2, {self.small()}, mode='triangular2', cycle_momentum=False)",
            f"OneCycleLR(opt, 0.3, total_steps={self.pick(90, 900)}, cycle_momentum=False)",
            f"LambdaLR(opt, lambda t: {self.factor('t')})",
            lambda: f"LambdaLR(opt, lambda t: {self.factor(self.pick(*VARIABLES))})",
            "MultiplicativeLR(opt, lambda t: 0.9 if t % 2 else 1.05)",
        )
        if depth == 2 or self.rng.random() < 0.6:
            return self.pick(*simple)
        parts = [self.scheduler(depth + 1) for _ in range(self.small(2, 3))]
        listed, milestones = ", ".join(parts), sorted(self.rng.sample(range(1, 14), len(parts) - 1))
        return self.pick(f"ChainedScheduler([{listed}])", f"SequentialLR(opt, [{listed}], {milestones})")

    def change_of_rate(self, indices):
        if self.has_scheduler and self.rng.random() < 0.8:
            return self.pick(*["sched.step()"] * 9, lambda: f"sched.step({self.whole(indices)})")
        return self.pick(
            *[lambda: f"set_rate(0.1 * {self.factor(self.whole(indices))})"] * 3,
            "opt.param_groups[0]['lr'] *= 0.95",
            "set_rate(max(get_rate() * 0.8, 0.003))",
            "set_rate(get_rate() + 0.001)",
        )

    def assignment(self, indices):
        one, other = self.rng.sample(VARIABLES, 2)
        return self.pick(
            *[f"{one} += 1"] * 4,
            f"{one} = 0",
            f"{one}, {other} = {other}, {one}",
            f"{one} = ({one} * 3 + 1) % 7",
            lambda: f"{one} = {self.whole(indices)} % 1000",
            lambda: f"flag = {self.pick('True', 'not flag', lambda: f'bool({self.condition(indices)})')}",
            lambda: self.pick("mode = 'main'", "history.append(a)", "state.update(n=a)", "state = {'n': b}"),
        )

    def statement(self, indices, exits, depth):
        """`exits` are the statements that may leave from here."""

        def block(more=()):
            return indented(self.block(indices, (*exits, *more), depth + 1))

        def raising():
            caught = self.pick("ValueError", "Exception", "(KeyError, ValueError)")
            ending = self.pick("", "", lambda: f"\nelse:\n{block()}", lambda: f"\nfinally:\n{indented('c += 1')}")
            return f"try:\n{block(['raise ValueError'])}\nexcept {caught}:\n{block()}{ending}"

        options = [lambda: self.assignment(indices), lambda: self.change_of_rate(indices)] * 3 + ["opt.step()"]
        options += ["if noise() < 0.5:\n    set_rate(get_rate() / 2)"] * self.has_noise
        if exits:
            options += [lambda: f"if {self.condition(indices)}:\n    {self.pick(*exits)}"] * 2
        if depth < 3:
            options += [
                lambda: f"if {self.condition(indices)}:\n{block()}",
                lambda: f"if {self.condition(indices)}:\n{block()}\nelse:\n{block()}",
                lambda: self.pick(raising, lambda: self.call(indices, depth)),
            ]
            options += [lambda: self.loop(indices, exits, depth)] * (len(indices) < DEEPEST_LOOP)
        return self.pick(*options)

    def block(self, indices, exits, depth, needed=()):
        lines = [*needed, *(self.statement(indices, exits, depth) for _ in range(self.small(1, 3 if depth < 2 else 2)))]
        self.rng.shuffle(lines)
        return "\n".join(lines)

    def call(self, indices, depth):
        name, arguments = self.name("work"), ", ".join(indices)
        body = self.block(indices, ("return",), depth + 1)
        self.functions.append(f"def {name}({arguments}):\n    global a, b, c, flag, mode, state\n{indented(body)}")
        return f"{name}({arguments})"

    def loop(self, indices, exits, depth, needed=lambda indices, exits: ()):
        index, count = self.name("i"), self.pick(1, 2, 3, 5, 9, 70 if len(indices) < 2 else 4)
        inner = (*indices, index)
        inner_exits = (*(each for each in exits if each not in ("break", "continue")), "break", "continue")
        body = indented(self.block(inner, inner_exits, depth + 1, needed(inner, inner_exits)))
        head = self.pick(
            *[f"for {index} in range({count}):"] * 3,
            f"for {index} in range(1, {count} + 4, {self.small(1, 3)}):",
            f"for {index} in reversed(range({count})):",
            lambda: f"for {index} in range({self.whole(indices)} % 4):",
            f"for {index} in [2, 0, 5]:",
            f"for {index}, _ in enumerate(DataLoader(range({count * 2 + 1}), 2, drop_last={self.pick(True, False)})):",
            f"{index} = 0\nwhile {index} < {count}:\n    {index} += 1",
            f"{index} = 0\nwhile True:\n    {index} += 1\n    if {index} > {count}:\n        break",
            f"for {index} in itertools.count():\n    if {index} == {count}:\n        break",
        )
        ending = f"\nelse:\n{indented(self.assignment(indices))}" if self.rng.random() < 0.1 else ""
        return f"{head}\n{body}{ending}"

    def training(self):
        def update(indices, exits):
            step = self.pick("opt.step()", lambda: f"if {self.condition(indices)}:\n    opt.step()")
            return step, self.change_of_rate(indices)

        def epoch(indices, exits):
            return (self.loop(indices, exits, 1, update),)

        return self.loop((), self.pick((), ("raise SystemExit",)), 0, self.rng.choice([update, epoch]))


def random_script(rng):
    writer = Writer(rng)
    parts = [f"sched = {writer.scheduler()}"] * writer.has_scheduler
    parts += [writer.training() for _ in range(rng.choice([1, 1, 2]))]
    return HEADER + "\n".join([*writer.functions, *parts]) + "\n"
