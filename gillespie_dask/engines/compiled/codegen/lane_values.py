"""Writes the lines that work out expressions in the lanes of the history."""

from collections.abc import Callable

from gillespie_dask.engines.compiled.codegen.blocks import Block
from gillespie_dask.engines.compiled.codegen.source import extreme
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.methods.direct.history import LANES, MEMO_KEY, MEMO_SIZE
from gillespie_dask.engines.compiled.stepping.interpreter import OPCODES
from gillespie_dask.expressions.trees import COMPARISONS, Call, Expr, Name, Number, names_in
from gillespie_dask.model.network.network import reachable

_MEMOISED = ("^", "exp", "log")  # slow and common enough to be worth remembering


class LaneValues:
    """What is constant goes into the `prologue`, which runs once for a block of steps."""

    def __init__(self, lowered: Lowered, size: int) -> None:
        self.lowered, self.problem = lowered, lowered.problem
        self.constants = lowered.assembler.constants
        self.size = size  # of the history, which grows by the cells that are reserved here
        self.inputs: dict[int, int] = {}
        self.hoisted: dict[Expr, int] = {}
        self.premises: set[Expr] = set()  # constants that must not be negative
        self.prologue, self.body = Block("k"), Block("v")

    def values(self, exprs: list[Expr]) -> list[str]:
        self.define(exprs)
        return [self.value(expr, self.body) for expr in exprs]

    def define(self, exprs: list[Expr], skip: Callable[[Expr], bool] = lambda _: False) -> None:
        definitions = self.problem.definitions
        needed = reachable((name for expr in exprs for name in names_in(expr)), definitions)
        for name, formula in definitions.items():
            if name in needed and not skip(formula):
                block = self.body if name in self.constants.moving else self.prologue
                block.known[Name(name)] = self.value(formula, block)

    def carried(self, variable: str) -> str:
        """Pass a variable of the prologue to the step through the history. Gives its new name."""
        cell = self._reserve(LANES)
        self.prologue.lines.append(f"history[{cell} + lane] = {variable}")
        return self.body.let(f"history[{cell} + lane]")

    def _reserve(self, cells: int) -> int:
        self.size += cells
        return self.size - cells

    def input_cell(self, register: int) -> int:
        if register not in self.inputs:
            self.inputs[register] = self._reserve(LANES)
        return self.inputs[register]

    def value(self, expr: Expr, block: Block) -> str:
        if isinstance(expr, Number) and not (block is self.body and expr in self.premises):
            return f"({expr.value!r})" if expr.value < 0 else repr(expr.value)
        if expr not in block.known:
            if block is self.body and self.constants.holds(expr):
                block.known[expr] = block.let(f"history[{self._hoist(expr)} + lane]")
            elif isinstance(expr, Name):
                cell = self.input_cell(self.lowered.assembler.constant(expr))
                block.known[expr] = block.let(f"history[{cell} + lane]")
            elif isinstance(expr, Call):
                block.known[expr] = self._call(self.constants.regroup(expr), block)
        return block.known[expr]

    def _hoist(self, expr: Expr) -> int:
        if expr not in self.hoisted:
            value = self.value(expr, self.prologue)
            if expr in self.premises:  # a NaN spoils the total, and no step is then ordinary
                value = f"select({value} >= 0, {value}, math.nan)"
            self.hoisted[expr] = self._reserve(LANES)
            self.prologue.lines.append(f"history[{self.hoisted[expr]} + lane] = {value}")
        return self.hoisted[expr]

    def _call(self, call: Call, block: Block) -> str:
        op, args = call.op, [self.value(arg, block) for arg in call.args]
        if op == "if":
            return block.let(f"select({args[0]} != 0, {args[1]}, {args[2]})")
        if op == "^" and call.args[1] == Number(2.0):
            return block.let(f"{args[0]} * {args[0]}")
        for place, arg in enumerate(call.args if op == "^" else ()):
            if isinstance(arg, Number):  # LLVM would swap in sqrt or exp2, which round otherwise
                cell = self.input_cell(self.lowered.assembler.constant(arg))
                args[place] = f"history[{cell} + lane]"
        if op in _MEMOISED and (count := self._only_count(call, block)):
            memo = self.carried(f"{self._reserve(LANES * MEMO_SIZE)} + lane * {MEMO_SIZE}")
            pair, key = ", ".join([*args, "0.0"][:2]), f"{count} + {MEMO_KEY}"
            return block.let(f"memoised({OPCODES[op]}, {pair}, history, {memo}, {key})")
        function = "power" if op == "^" else f"function_{op}"
        if len(args) == 1:
            unary = {"neg": "-{}", "not": "select({} == 0, 1.0, 0.0)"}
            return block.let(unary.get(op, function + "({})").format(args[0]))
        if op in ("+", "*", "/"):
            template = f"{{}} {op} {{}}"
        elif op in COMPARISONS:
            template = f"select({{}} {op} {{}}, 1.0, 0.0)"
        elif op in ("and", "or"):
            template = f"select(({{}} != 0) {'&' if op == 'and' else '|'} ({{}} != 0), 1.0, 0.0)"
        elif op in ("min", "max"):
            template = extreme(op, "{0}", "{1}")
        else:
            template = function + "({}, {})"
        value = args[0]
        for operand in args[1:]:
            value = block.let(template.format(value, operand))
        return value

    def _only_count(self, call: Call, block: Block) -> str | None:
        """The variable of the species that a call reads, if it reads just one."""
        reads = reachable(names_in(call), self.problem.definitions)
        species = [name for name in self.problem.species if name in reads]
        return block.known[Name(species[0])] if len(species) == 1 else None
