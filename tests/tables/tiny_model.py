"""A sentence model small enough to build in a test: ONNX's Gather on a table of word vectors."""

import json

import numpy as np

WORDS = ["[PAD]", "[UNK]", "tree", "leans", "east", "west"]
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 8)).astype("<f4")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Encode (field number, value) pairs as a protocol buffer."""
    return b"".join(
        varint(number << 3) + varint(value)
        if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, value in fields
    )


def save_model(folder, vectors=VECTORS):
    def tensor(name, element_type):
        return message((1, name), (2, message((1, message((1, element_type))))))

    node = message((1, b"table"), (1, b"input_ids"), (2, b"states"), (4, b"Gather"))
    shape = [(1, size) for size in vectors.shape]
    table = message(*shape, (2, 1), (8, b"table"), (9, vectors.tobytes()))
    ends = (11, tensor(b"input_ids", 7)), (12, tensor(b"states", 1))
    graph = message((1, node), (2, b"tiny"), (5, table), *ends)
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    (folder / "onnx/model.onnx").write_bytes(message((1, 8), (7, graph), (8, message((2, 13)))))
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"}
    tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return str(folder)
