"""Reading a truth value from text, such as an environment variable."""

_WORDS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


def truth_of(text: str) -> bool | None:
    """None for a word that means neither true nor false."""
    return _WORDS.get(text.strip().lower())
