"""Every stack that has been sampled, as a tree of calls. It only grows, up to a limit."""

from ..common.code import Function, Place, answerable, connector_in, part_of
from ..common.rows import CallRow
from .series import Series, Table

CALLS = Table.of("calls", CallRow)
# Beyond these, a new call's time goes to its caller. The user's own code has room the longest.
_MOST_CALLS, _MOST_WITH_USERS = 30_000, 40_000
_DEEPEST = 100  # no tracer sends more, but a file may come from anyone
NO_CALL = -1


class CallTree:
    def __init__(self, functions: list[Function]) -> None:
        self.rows, self._functions = Series(CALLS), functions
        self._positions = {function: position for position, function in enumerate(functions)}
        self._paths: dict[int, tuple[int, ...]] = {NO_CALL: ()}
        self._calls: list[tuple[int, Place]] = []  # each with its caller
        self._parts: dict[tuple[int, bool], tuple[str, str]] = {}
        self._answerable: dict[int, list[Place]] = {}

    def __len__(self) -> int:
        return len(self._calls)

    def add(self, caller: int, place: Place, now: float) -> int:
        """Returns the new call or, if there is no more room, its caller."""
        if len(self) >= (_MOST_WITH_USERS if place.function.owner == "user" else _MOST_CALLS):
            return caller
        if place.function not in self._positions:
            self._positions[place.function] = len(self._functions)
            self._functions.append(place.function)
        function = self._positions[place.function]
        self.rows.append(CallRow(now, now, len(self), caller, function, place.line))
        self._calls.append((caller, place))
        return len(self) - 1

    def restore(self, rows: Series[CallRow]) -> None:
        """From a file. If some of it is lost, the calls before the gap are kept."""
        self.rows = Series(rows.table)
        columns = rows.rows()[["call", "caller", "function", "line"]]
        for call, caller, function, line in columns.tolist():
            if call != len(self):
                break
            if not (NO_CALL <= caller < call and function >= 0):
                raise ValueError("a call has no caller or no function")
            self._calls.append((int(caller), Place(self._functions[int(function)], int(line))))
        self.rows.extend(rows.rows()[: len(self)])

    def place(self, call: int) -> Place:
        return self._calls[call][1]

    def path(self, call: int) -> tuple[int, ...]:
        """From the outermost call down to this one."""
        if call not in self._paths:
            path = [call]
            while (caller := self._calls[path[-1]][0]) != NO_CALL and len(path) < _DEEPEST:
                path.append(caller)
            self._paths[call] = tuple(reversed(path))
        return self._paths[call]

    def places(self, call: int) -> list[Place]:
        return [self.place(one) for one in self.path(call)]

    def part(self, call: int, in_child: bool) -> tuple[str, str]:
        """The part of its phase that a stack is in, and the connector. Either may be empty."""
        if (call, in_child) not in self._parts:
            stack = self.functions(call)
            part = part_of(stack, in_child=in_child)
            self._parts[call, in_child] = part, connector_in(stack) * part.endswith("connectors")
        return self._parts[call, in_child]

    def answerable(self, call: int) -> list[Place]:
        """The user's places that a stack's time belongs to."""
        if call not in self._answerable:
            places = self.places(call)
            positions = answerable([place.function for place in places])
            self._answerable[call] = [places[position] for position in positions]
        return self._answerable[call]

    def functions(self, call: int) -> list[Function]:
        return [self.place(one).function for one in self.path(call)]
