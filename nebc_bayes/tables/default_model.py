"""The default sentence model, apart from the code that runs it so that `--help` can name it."""

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
