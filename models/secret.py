"""A setting that must never be shown."""

HIDDEN = "***"


class Secret:
    """Prints as stars in every repr, log line and view. Only `reveal` gives the text."""

    __slots__ = ("_text",)

    def __init__(self, text: object) -> None:
        if not isinstance(text, str) or not text:
            raise ValueError("expected text in quotes")
        self._text = text

    def reveal(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return HIDDEN

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)
