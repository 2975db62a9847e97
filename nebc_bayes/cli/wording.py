"""The library's messages name Python's arguments. On the command line the remedy is a flag."""

from nebc_bayes._messages import Setting, worded

# Settings whose flag is not their name with hyphens.
_SPELLINGS = {
    "random_state": "--seed",
    "standardize": "leave out --no-standardize",
    "results": "The output",
}


def as_flags(message: str | Exception) -> str:
    """Return a text, or an error's or a warning's, with its settings spelled as flags."""
    text = message.args[0] if isinstance(message, Exception) and len(message.args) == 1 else message
    return worded(text if isinstance(text, str) else str(message), _flag)


def _flag(setting: Setting) -> str:
    flag = _SPELLINGS.get(setting.name, "--" + setting.name.replace("_", "-"))
    return flag if setting.value is None else f"{flag} {setting.value}"
