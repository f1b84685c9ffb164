"""The arithmetic of TensorFlow, Keras and JAX, on the single numbers that a schedule is made of."""

from collections.abc import Callable
from typing import Any

from lrsched_cli.formats.python import operators
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import F, native
from lrsched_cli.formats.python.objects import Bound, Class, Function, Native
from lrsched_cli.formats.python.operators import arithmetic, as_number
from lrsched_cli.formats.python.stock import NATIVES
from lrsched_cli.formats.python.terms import Unknown, both, either, is_number, negated

_TENSORFLOW = ("tensorflow", "tensorflow.compat.v1", "tensorflow.compat.v2")
_MODULES = (
    *(f"{root}{part}" for root in _TENSORFLOW for part in ("", ".math", ".keras.backend", ".keras.ops")),
    *("keras.ops", "keras.backend", "tf_keras.backend", "jax.numpy", "jax.lax"),
)
# Each operation, with the libraries' names for it.
_UNARY = {op: op for op in ("abs", "floor", "ceil", "round", "sqrt", "exp", "log", "log1p", "cos", "sin", "tanh")}
_BINARY = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide truediv true_divide", "pow": "pow power"},
    **{"floordiv": "floordiv floor_divide", "mod": "mod floormod", "min": "minimum", "max": "maximum"},
    **{"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal"},
}


def _everywhere(names: str) -> Callable[[F], F]:
    return native(*(f"{module}.{name}" for module in _MODULES for name in names.split()))


def _unary(op: str) -> Any:
    return lambda machine, x, name=None: arithmetic(machine, op, x)


def _binary(op: str) -> Any:
    return lambda machine, x, y, name=None: arithmetic(machine, op, x, y)


for _op, _names in _UNARY.items():
    _everywhere(_names)(_unary(_op))
for _op, _names in _BINARY.items():
    _everywhere(_names)(_binary(_op))
_everywhere("rsqrt")(lambda machine, x, name=None: arithmetic(machine, "pow", x, -0.5))
_everywhere("square")(lambda machine, x, name=None: arithmetic(machine, "mul", x, x))
_everywhere("logical_and")(lambda machine, x, y, name=None: both(*(operators.truth(machine, v) for v in (x, y))))
_everywhere("logical_or")(lambda machine, x, y, name=None: either(*(operators.truth(machine, v) for v in (x, y))))
_everywhere("logical_not")(lambda machine, x, name=None: negated(operators.truth(machine, x)))
_everywhere("identity")(lambda machine, input, name=None: as_number(machine, input))
NATIVES.update({f"jax.numpy.{name}": NATIVES[f"numpy.{name}"] for name in ("pi", "inf")})


@_everywhere("clip clip_by_value")
def _clip(machine: Machine, x: Any, clip_value_min: Any, clip_value_max: Any, name: Any = None) -> Any:
    return machine.call(NATIVES["numpy.clip"], x, clip_value_min, clip_value_max)


@_everywhere("cast constant convert_to_tensor convert_to_numpy array asarray get_value eval cast_to_floatx")
def _tensor(machine: Machine, x: Any = None, dtype: Any = None, *, value: Any = None, name: Any = None) -> Any:
    x = as_number(machine, value if x is None else x)
    kind = dtype.text if isinstance(dtype, Unknown) else dtype.name if isinstance(dtype, Native) else str(dtype)
    if not is_number(x):
        return x
    if "bool" in kind:
        return machine.call(NATIVES["builtins.bool"], x)
    return arithmetic(machine, "trunc", x) if "int" in kind else x


@_everywhere("where select switch")
def _where(machine: Machine, condition: Any, x: Any, y: Any, name: Any = None) -> Any:
    if any(isinstance(side, Function | Bound | Class) for side in (x, y)):
        return _cond(machine, condition, x, y)
    return machine.branch(operators.truth(machine, condition), lambda: x, lambda: y)


@_everywhere("cond")
def _cond(machine: Machine, pred: Any, true_fn: Any, false_fn: Any, *operands: Any, name: Any = None) -> Any:
    return machine.branch(
        operators.truth(machine, pred),
        lambda: machine.call(true_fn, *operands),
        lambda: machine.call(false_fn, *operands),
    )
