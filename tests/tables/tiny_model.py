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


def save_model(folder, vectors=VECTORS, external=None, output=b"states", inputs=()):
    """`external` names a file for the weights. Another `output` is the tokens' minimum."""

    def tensor(name, element_type):
        return message((1, name), (2, message((1, message((1, element_type))))))

    nodes = [message((1, b"table"), (1, b"input_ids"), (2, b"states"), (4, b"Gather"))]
    content = [(9, vectors.tobytes())]
    if external:
        content = [(13, message((1, b"location"), (2, external.encode()))), (14, 1)]
    shape = [(1, size) for size in vectors.shape]
    table = message(*shape, (2, 1), (8, b"table"), *content)
    ends = [(11, tensor(name, 7)) for name in (b"input_ids", *inputs)] + [
        (12, tensor(b"states", 1))
    ]
    if output != b"states":
        axes, flat = message((1, b"axes"), (8, 1), (20, 7)), message((1, b"keepdims"), (20, 2))
        nodes += [message((1, b"states"), (2, output), (4, b"ReduceMin"), (5, axes), (5, flat))]
        ends += [(12, tensor(output, 1))]
    graph = message(*[(1, node) for node in nodes], (2, b"tiny"), (5, table), *ends)
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    (folder / "onnx/model.onnx").write_bytes(message((1, 8), (7, graph), (8, message((2, 13)))))
    if external:
        (folder / "onnx" / external).write_bytes(vectors.tobytes())
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"}
    tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return str(folder)
