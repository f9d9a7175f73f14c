"""Writes programs as straight lines of source, which then need no interpreter."""

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.stepping import interpreter as ops
from gillespie_dask.typedefs import Ints

IMPORTS = """\
import numpy as np

from gillespie_dask.jit.units import export
from gillespie_dask.engines.compiled.stepping.interpreter import call_function, remembered_power
from gillespie_dask.engines.compiled.structures import Path
from gillespie_dask.typedefs import Floats"""
_FORMS = {
    ops.MULTIPLY: "{a} * {b}",
    ops.ADD: "{a} + {b}",
    ops.SUBTRACT: "{a} - {b}",
    ops.DIVIDE: "{a} / {b}",
    ops.ADD_PRODUCT: "{c} + {a} * {b}",
    ops.ADD_TERM: "{target} + {a} * {b} / {c}",
    ops.CHOOSE: "{b} if {a} != 0 else {c}",
    ops.POWER: "remembered_power(path, {a}, {b})",
    ops.LESS: "np.float64({a} < {b})",
    ops.AT_MOST: "np.float64({a} <= {b})",
    ops.EQUAL: "np.float64({a} == {b})",
    ops.UNEQUAL: "np.float64({a} != {b})",
    ops.AND: "np.float64(({a} != 0) & ({b} != 0))",
    ops.OR: "np.float64(({a} != 0) | ({b} != 0))",
    ops.NOT: "np.float64({a} == 0)",
    ops.NEGATE: "-{a}",
}


class StraightLines:
    """A result is the variable that holds it, or None if the lines would outgrow their `room`."""

    def __init__(self, lowered: Lowered, room: int) -> None:
        self._code, self._room = lowered.assembler.code(), room
        self.lines: list[str] = []
        self._known: dict[bytes, str] = {}  # by the register that each element has
        self._is_worked_out = np.zeros(lowered.graph.count, bool)  # and so not in `values`

    def run(self, program: int) -> str | None:
        return self.follow(np.array([program]), None)

    def follow(self, programs: Ints, first: str | None) -> str | None:
        """Write the lines of programs that differ only in their registers, or else give None.

        `first` is the variable that tells, at run time, which program's registers to read.
        """
        for step in range(self._room):
            op, target, *operands = self._code[programs + step].T
            if (op != op[0]).any() or len(self.lines) > self._room:
                return None
            fields = [first and f"code[{first} + {step}].{field}" for field in "abc"]
            if op[0] == ops.CALL:
                known = self._known.get(target.tobytes())
                result = known or self.follow(operands[2], fields[2] and self.let(fields[2]))
            elif any(map(self._is_mixed, operands)) or (op[0] != ops.RETURN and np.ptp(target)):
                return None
            else:
                a, b, c = map(self._read, operands, fields)
                if op[0] == ops.RETURN:
                    return a
                function = f"call_function({op[0] - ops.FIRST_FUNCTION}, {{a}}, {{b}})"
                form, so_far = _FORMS.get(op[0], function), self._known.get(target.tobytes())
                result = self.let(form.format(a=a, b=b, c=c, target=so_far))
            if result is None:
                return None
            self._known[target.tobytes()], self._is_worked_out[target] = result, True
        return None

    def read(self, register: int) -> str:
        return self._read(np.array([register], np.int32), None)

    def let(self, value: str, register: int | None = None) -> str:
        """A new variable, which from now on stands for `register`."""
        name = f"v{len(self.lines)}"
        self.lines.append(f"    {name} = {value}")
        if register is not None:
            self._known[np.int32(register).tobytes()] = name
        return name

    def _is_mixed(self, registers: NDArray[np.int32]) -> bool:
        """Whether some elements read a result that no one variable holds for all of them."""
        return registers.tobytes() not in self._known and bool(self._is_worked_out[registers].any())

    def _read(self, registers: NDArray[np.int32], field: str | None) -> str:
        if registers.tobytes() not in self._known:
            self._known[registers.tobytes()] = self.let(f"values[{field or registers[0]}]")
        return self._known[registers.tobytes()]
