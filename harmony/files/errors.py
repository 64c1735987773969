"""An error with a place in a file."""

from harmony.errors import InputError


class FileError(InputError):
    """`line` and `column` count from 1, and are None where they are not known."""

    def __init__(
        self, problem: str, name: str, line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(problem, name, line, column)
        self.problem = problem
        self.name = name
        self.line = line
        self.column = column
        self.place = name
        if line:
            self.place += f", line {line}"
        if column:
            self.place += f", column {column}"
