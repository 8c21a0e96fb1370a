"""Eight adjacent float64 as one value, which kernels add, subtract and multiply with the usual
signs. Numba's loops over so few numbers would spend their time on starting and stopping."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from lineal.kernels.machine.signatures import OCTET

VECTOR = ir.VectorType(ir.DoubleType(), OCTET)


class Octet(types.Type):
    pass


octet = Octet("octet")


@register_model(Octet)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Octet) -> None:
        super().__init__(manager, kind, VECTOR)


def _define(sign: Any, instruction: str) -> None:
    @infer_global(sign)
    class Typing(ConcreteTemplate):
        cases = (octet(octet, octet),)

    @lower_builtin(sign, Octet, Octet)
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return getattr(builder, instruction)(*operands, flags=("contract",))


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
