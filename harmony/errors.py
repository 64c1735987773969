"""The exception tree. Everything that this package raises on purpose is a `HarmonyError`."""


class HarmonyError(RuntimeError):
    """The root of the tree; a `RuntimeError`, as in the reference library.

    Its text is the `place`, the `problem` and the `remedy`, where it has them. Programs read those
    attributes, and the `code` that names its cause, and never search the text.
    """

    def __init__(
        self,
        *args: object,
        code: str | None = None,
        place: str | None = None,
        remedy: str | None = None,
    ) -> None:
        super().__init__(*args)
        self.problem = super().__str__()
        self.code = code
        self.place = place
        self.remedy = remedy

    def __str__(self) -> str:
        text = f"{self.problem} {self.remedy}" if self.remedy else self.problem
        return f"{self.place}: {text}" if self.place else text


class InputError(HarmonyError, ValueError):
    """A conversation, request, file or argument that cannot be used as it is.

    The place is in the text for people, and in these attributes, where it is known, for programs:
    `line` and `column` in a text, counted from 1; `field` in a request, such as `tools[0].name`;
    `message_index` in a conversation, counted from 0.
    """

    def __init__(
        self,
        *args: object,
        code: str | None = None,
        place: str | None = None,
        remedy: str | None = None,
        line: int | None = None,
        column: int | None = None,
        field: str | None = None,
        message_index: int | None = None,
    ) -> None:
        super().__init__(*args, code=code, place=place, remedy=remedy)
        self.line = line
        self.column = column
        self.field = field
        self.message_index = message_index


class InputWarning(InputError, UserWarning):
    """Input that was read, but not all of it, or by a guess. It is reported, not raised."""


class LimitError(InputError):
    """Input past one of the limits in `harmony.limits`."""


class SpeltTokenError(InputError):
    """A prompt that cannot be written as text, since a message in it spells a control token."""


class VocabularyError(HarmonyError):
    """The vocabulary could not be fetched, read or verified."""


class MissingExtraError(HarmonyError):
    """A feature needs packages that a plain install leaves out."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)
        self.feature = feature
        self.extra = extra
        self.problem = f'{feature} needs the "{extra}" extra.'
        self.remedy = f'Install it from a clone of the project: pip install ".[{extra}]"'


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value
