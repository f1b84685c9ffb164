"""Scripts in which code that is easy to overlook changes a rate. Each is `HEADER`, then one of `SCRIPTS`.

`unseen` is a library outside the project, so the reader cannot follow it.
"""

HEADER = """\
import contextlib, copy, functools, itertools, math, operator, sys, threading, types
import torch
import unseen
from torch.optim.lr_scheduler import *
weights = [torch.zeros(1, requires_grad=True)]
opt = torch.optim.SGD(weights, lr=0.1)
group = opt.param_groups[0]
def halve(*args):
    opt.param_groups[0]["lr"] *= 0.5
def train(rate=None, updates=4):
    for _ in range(updates):
        if rate is not None:
            group["lr"] = rate
        opt.step()
"""
UNSEEN = """\
def call(function, *args):
    return function(*args)
def lower(settings):
    (settings if isinstance(settings, dict) else vars(settings))["lr"] = 0.02
    return settings
def grow(items):
    items.append(1)
def twice(function):
    return lambda *args: (function(*args), function(*args))[1]
def loss(losses=[0.5, 0.7, 0.2, 0.9, 0.8, 0.1]):
    losses.append(losses.pop(0))
    return losses[0]
def fail():
    raise ValueError
class Hooks:
    def add(self, hook):
        self.hook = hook
    def fire(self):
        self.hook()
class Base:
    def run(self):
        self.on_start()
"""
_CASES = """
# an alias of a group
other = [opt.param_groups][0][-1]; other["lr"] = 0.3; train()
# an update of a group
for i in range(4): group.update(lr=0.1 / (i + 1)); opt.step()
# a union in place
alias = group; alias |= {"lr": 0.3}; train()
# replaced groups
opt.param_groups = [{**group, "lr": 0.3}]; train()
# a replaced group
opt.param_groups[0] = {**group, "lr": 0.3}; train()
# setitem from operator
operator.setitem(group, "lr", 0.3); train()
# setitem of dict
dict.__setitem__(group, "lr", 0.3); train()
# defaults
opt.defaults["lr"] = 0.3; train()
# a restored state
state = opt.state_dict(); state["param_groups"][0]["lr"] = 0.3; opt.load_state_dict(state); train()
# a tensor changed in place
group["lr"] = torch.tensor(0.5)
for i in range(4): opt.step(); group["lr"].mul_(0.5)
# an array changed in place
import numpy as np
rates = np.linspace(0.1, 0.4, 4); alias = rates; alias *= 2
for rate in rates: train(rate, 1)
# an array that is filled
import numpy as np
rates = np.linspace(0.1, 0.4, 4); rates.fill(0.3)
for i in range(4): train(rates[i], 1)
# an array changed through a view
import numpy as np
rates = np.linspace(0.1, 0.4, 4); rates[:2][0] = 0.3
for i in range(4): train(rates[i], 1)
# setattr
cfg = types.SimpleNamespace(lr=0.1); setattr(cfg, "l" + "r", 0.3); train(cfg.lr)
# setattr by an unseen name
cfg = types.SimpleNamespace(lr=0.1); setattr(cfg, unseen.call(str, "lr"), 0.3); train(cfg.lr)
# exec
lr = 0.1; exec("lr = 0.3"); train(lr)
# exec of unseen text
lr = 0.1; exec(unseen.call(str, "lr = 0.3")); train(lr)
# exec within a function
def main():
    lr = 0.2; exec("lr = 0.3"); train(lr)
main()
# eval of unseen text
eval(unseen.call(str, "halve()")); train()
# eval with its own names
lr = 0.2; train(eval("lr", {"lr": 0.3}))
# globals
lr = 0.1; globals().update(lr=0.3); train(lr)
# globals handed over
lr = 0.1; unseen.lower(globals()); train(lr)
# settings handed over
cfg = {"lr": 0.1}; unseen.lower(cfg); train(cfg["lr"])
# settings handed over and returned
cfg = {"lr": 0.1}; same = unseen.lower(cfg); train(cfg["lr"])
# a class of settings handed over
class Config: lr = 0.1
unseen.call(setattr, Config, "lr", 0.3); train(Config.lr)
# a list handed over
items = [1]; unseen.grow(items); train(0.1 * len(items))
# a list changed by the standard library
import bisect
items = [1]; bisect.insort(items, 2); train(0.1 * len(items))
# a thread
thread = threading.Thread(target=halve); thread.start(); thread.join(); train()
# a function handed over
unseen.call(halve); train()
# a lambda handed over
unseen.call(lambda: group.update(lr=0.3)); train()
# a function that changes a setting
lr = 0.1
def lower():
    global lr
    lr = 0.02
unseen.call(lower); train(lr)
# a hook that is called later
hooks = unseen.Hooks(); hooks.add(halve)
for i in range(4): opt.step(); hooks.fire()
# a hook of the optimizer
opt.register_step_pre_hook(halve); train()
# a hook of a module
model = torch.nn.Identity(); model.register_forward_hook(halve)
for i in range(4): model(1); opt.step()
# a forward pass
class Net(torch.nn.Module):
    def forward(self): halve()
net = Net()
for i in range(4): net(); opt.step()
# a method that an unseen base calls
class Run(unseen.Base):
    def on_start(self): halve()
Run().run(); train()
# reduce
functools.reduce(halve, range(3)); train()
# a map that is never used
map(halve, range(3)); train()
# a map that is used late
for _ in map(halve, range(3)): opt.step()
# a long map
list(map(halve, range(501))); group["lr"] *= 2.0**500; train()
# a comprehension
[halve() for _ in range(2)]; train()
# a comprehension with an open filter
[halve() for _ in range(2) if unseen.loss() < 1]; train()
# a generator expression
for _ in (halve() for _ in range(3)): opt.step()
# a generator expression that binds late
scale = 0.1; rates = (scale * i for i in (1, 2)); scale = 0.2
for rate in rates: train(rate, 1)
# a generator
def steps():
    for i in range(4):
        yield i
        halve()
for _ in steps(): opt.step()
# an endless generator
def steps():
    while True:
        yield
        halve()
for _ in zip(range(4), steps()): opt.step()
# a generator that counts
n = 0
def steps():
    global n
    for i in range(4):
        n += 1
        yield i
for _ in steps(): train(0.1 / n, 1)
# a generator that steps
def steps():
    for i in range(4):
        opt.step()
        yield i
for i in steps(): group["lr"] = 0.1 / (i + 2)
# an iterator that is used up
batches = iter(range(3))
for epoch in range(2):
    for _ in batches: opt.step()
# a zip that is used up
batches = zip(range(3), range(3))
for epoch in range(2):
    for _ in batches: opt.step()
# an iterator that has moved on
batches = iter(range(5)); next(batches)
for _ in batches: opt.step()
# a list that grows in its loop
items = [1, 2]
for each in items:
    opt.step()
    if each == 1: items.append(3)
# a set
for each in {1, 1, 2}: opt.step()
# a context manager from a generator
@contextlib.contextmanager
def lowered():
    group["lr"] = 0.01
    yield
    group["lr"] = 0.1
with lowered(): train()
train()
# a context manager that is left by return
class Lowered:
    def __enter__(self): group["lr"] = 0.01
    def __exit__(self, *args): group["lr"] = 0.2
def work():
    with Lowered():
        opt.step()
        return
work(); train()
# suppress
with contextlib.suppress(ValueError):
    raise ValueError
train()
# a decorator
def halving(function):
    @functools.wraps(function)
    def wrapped(*args):
        halve()
        return function(*args)
    return wrapped
@halving
def work(): opt.step()
for i in range(4): work()
# an unseen decorator
@unseen.twice
def work(): halve()
work(); train()
# a handler for a missing key
cfg = {}
try: cfg["lr"]; rate = 0.4
except LookupError: rate = 0.3
train(rate)
# a handler for the end of a list
for i in range(4):
    try: [1, 2][i]; group["lr"] = 0.3
    except IndexError: group["lr"] = 0.2
    opt.step()
# an attribute that the first iteration sets
state = types.SimpleNamespace()
for i in range(100):
    if not hasattr(state, "seen"): state.seen = 1; halve()
    opt.step()
# a cached property
class Run:
    @functools.cached_property
    def rate(self): return group["lr"] * 0.5
run = Run()
for i in range(4): train(run.rate, 1)
# a batch that is skipped by chance
import random
random.seed(0)
for i in range(20):
    if random.random() < 0.5: continue
    opt.step()
# a loop that is left by chance
torch.manual_seed(0)
for i in range(20):
    opt.step()
    if torch.rand(1).item() < 0.5: break
# a shuffled list
import random
rates = [0.1, 0.2, 0.3, 0.4]; random.seed(0); random.shuffle(rates)
for rate in rates: train(rate, 1)
# a cache
@functools.lru_cache
def rate(): return group["lr"] * 0.5
for i in range(4): train(rate(), 1)
# a patched step
step = opt.step
opt.step = lambda: (halve(), step())
train()
# a subclass whose step sets the rate
class Decaying(torch.optim.SGD):
    def step(self):
        self.param_groups[0]["lr"] *= 0.5
        super().step()
opt = Decaying(weights, lr=0.1); train()
# a subclass whose step calls a method that sets the rate
class Decaying(torch.optim.SGD):
    def decay(self):
        for each in self.param_groups: each.update(lr=each["lr"] * 0.5)
    def step(self):
        self.decay()
        super().step()
opt = Decaying(weights, lr=0.1); train()
# a closure that sets the rate
for i in range(4): opt.step(halve)
# a copy of the optimizer
other = copy.deepcopy(opt); other.param_groups[0]["lr"] = 0.3; train()
# a changed scheduler
sched = StepLR(opt, 1, 0.5); sched.gamma = 0.9
for i in range(4): opt.step(); sched.step()
# a changed length
sched = CosineAnnealingLR(opt, 4)
for i in range(6):
    opt.step(); sched.step(); sched.T_max = 10
# changed base rates
sched = CosineAnnealingWarmRestarts(opt, 3); sched.base_lrs = [0.3]
for i in range(4): opt.step(); sched.step()
# changed base rates of a lambda
sched = LambdaLR(opt, lambda t: 1 / (t + 1)); sched.base_lrs[0] = 0.3
for i in range(4): opt.step(); sched.step()
# a moved position
sched = CosineAnnealingLR(opt, 10); sched.last_epoch = 4
for i in range(4): opt.step(); sched.step()
# a moved position of restarts
sched = CosineAnnealingWarmRestarts(opt, 5); sched.last_epoch = 2
for i in range(4): opt.step(); sched.step()
# a scheduler handed over
sched = StepLR(opt, 1, 0.5); unseen.call(sched.step); train()
# a scheduler's state
sched = LambdaLR(opt, lambda t: 1 / (t + 1)); sched.__dict__.update(last_epoch=3)
for i in range(4): opt.step(); sched.step()
# a rate on the loss
for i in range(6):
    if unseen.loss() > 0.6: halve()
    opt.step()
# a count on the loss
bad = 0
for i in range(6):
    bad += unseen.loss() > 0.6
    train(0.1 / (1 + bad), 1)
# a handler for unseen code
try: unseen.fail()
except ValueError: halve()
train()
# a handler for a missing key
try: rate = {"a": 0.3}["lr"]
except KeyError: rate = 0.2
train(rate)
# a handler for a missing attribute
cfg = types.SimpleNamespace(); rate = 0.3
try: cfg.lr; rate = 0.4
except AttributeError: pass
train(rate)
# a handler for a division
for i in range(4):
    try: 1 / i; group["lr"] = 0.3
    except ZeroDivisionError: group["lr"] = 0.2
    opt.step()
# a handler for an assertion
try: assert len(weights) > 1; rate = 0.3
except AssertionError: rate = 0.2
train(rate)
# a handler for the end of an iterator
batches = iter(range(3))
for i in range(5):
    try: next(batches)
    except StopIteration: break
    opt.step()
# a raise in a loop
for i in range(4):
    try:
        if i == 2: raise ValueError
    except ValueError: halve()
    opt.step()
# a raise of a subclass
class Done(ValueError): pass
try: raise Done
except ValueError: halve()
train()
# a raise past a handler
try:
    for i in range(6):
        try:
            if i == 2: raise KeyError
        except ValueError: pass
        opt.step()
except KeyError: pass
# finally after continue
for i in range(4):
    try:
        opt.step()
        if i % 2: continue
    finally: halve()
# a property
class Config:
    n = 0
    @property
    def lr(self):
        self.n += 1
        return 0.1 / self.n
cfg = Config()
for i in range(4): train(cfg.lr, 1)
# an operator in place
class Count:
    n = 1
    def __iadd__(self, by):
        self.n += by
        return self
count = alias = Count(); count += 1; train(0.1 / alias.n)
# a target that is worked out once
sizes, calls = [1, 1], []
def place():
    calls.append(1)
    return 0
sizes[place()] += 1; train(0.1 * len(calls))
# a list multiplied in place
items = alias = [1]; items *= 2; train(0.1 * len(alias))
# a walrus in a comprehension
rate = 0.1; [rate := 0.3 for _ in range(1)]; train(rate)
# a chained comparison
1 > 2 > (halve() or 0); train()
# a changed default
def rate(value=0.1): return value
rate.__defaults__ = (0.3,); train(rate())
# a patched library
math.tau, saved = 0.3, math.tau; train(math.tau); math.tau = saved
# an object's own attribute lookup
class Config:
    lr = 0.1
    def __getattribute__(self, name): return 0.3
train(Config().lr)
# a descriptor
class Rate:
    def __set__(self, owner, value): group["lr"] = value
class Config: lr = Rate()
Config().lr = 0.3; train()
# an empty object
class Empty:
    def __len__(self): return 0
train(0.3 if Empty() else 0.2)
# a coroutine that is never awaited
async def lower(): halve()
lower().close(); train()
# large whole numbers
x = 1
for i in range(70):
    x = x * 6364136223846793005 % 1000003
    train(0.1 + x % 7 / 100, 1)
# rounding
for i in range(70): train(round(0.0005 + i * 0.001, 3) + 0.1, 1)
# a sum of floats
x = 0.0
while x < 1: x += 0.1; opt.step()
# a rate that changes between types
rate = None
for i in range(4):
    train(rate, 1)
    rate = 0.3
# closures of a loop
rates = []
for i in range(3): rates.append(lambda: 0.1 * (i + 1))
for rate in rates: train(rate(), 1)
# closures kept from a loop
rate = lambda: 0.1
for i in range(4):
    train(rate(), 1)
    rate = lambda i=i: 0.2 + i
"""
# The reader is known to get these wrong. Take one off the list once it is read or refused.
# Each stated assumption about unseen code, with the script that breaks it. Without them most projects would be refused.
ASSUMED = {
    "unseen code raises nothing": "a handler for unseen code",
    "an unseen call whose result is kept leaves its arguments alone": "settings handed over and returned",
    "an unseen decorator has its function run once for each call": "an unseen decorator",
}
SCRIPTS = dict(case.split("\n", 1) for case in _CASES.split("\n# ")[1:])
