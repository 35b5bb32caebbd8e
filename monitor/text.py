"""Text from outside, made safe to show."""


def printable(text: str) -> str:
    """With a space for each line break or control character, so it starts no line and drives no terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
