"""Results that can be used as the number that they hold."""

from typing import Any, SupportsFloat


class ActsAsValue:
    """A result that compares, formats and converts to `float` as its `value` does."""

    value: Any

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        """Show the numbers in one short line, without any vector."""
        numbers = {**vars(self), "value": float(self)}
        shown = (
            f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in numbers.items()
            if isinstance(value, int | float)
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def __format__(self, spec: str) -> str:
        return format(float(self), spec) if spec else str(self)

    def __lt__(self, other: SupportsFloat) -> bool:
        return float(self) < float(other)

    def __le__(self, other: SupportsFloat) -> bool:
        return float(self) <= float(other)

    def __gt__(self, other: SupportsFloat) -> bool:
        return float(self) > float(other)

    def __ge__(self, other: SupportsFloat) -> bool:
        return float(self) >= float(other)
