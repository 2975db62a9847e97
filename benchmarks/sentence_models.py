"""Compare `TableEncoder`'s sentence vectors with those of sentence-transformers.

The variable PEER_PYTHON names an interpreter with sentence-transformers and onnx.
The peer saves each model as a folder, exports the network to ONNX, and embeds the texts.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

TEXTS = [
    "The parcel is three days late.",
    "My card was charged twice, and nobody answers!",
    "ok",
    "GREAT service 😍👍",
    "Die Lieferung kam beschädigt an.",
    "荷物がまだ届きません。",
    "Order #4711: 2 × 12.5 kg, €30",
    # These pass the models' limits of 128, 256 and 512 tokens.
    *(
        f"{'the invoice was wrong again ' * n}{'but the courier was kind ' * 40}"
        for n in (9, 40, 99)
    ),
]
# Each is a name, a model on the Hub, and what is changed in its folder.
MODELS = [
    ("all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2", {}),
    ("all-MiniLM-L12-v2", "sentence-transformers/all-MiniLM-L12-v2", {}),
    (
        "e5-small-v2, with its prompt",
        "intfloat/e5-small-v2",
        {"prompts": {"query": "query: "}, "default_prompt_name": "query"},
    ),
]


def save_with_peer(name, settings, folder):
    """Run in the peer's environment."""
    import torch
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name, device="cpu", **settings)
    model.save(str(folder))
    (folder / "vectors.json").write_text(json.dumps(model.encode(TEXTS).tolist()))

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = model[0].auto_model

        def forward(self, input_ids, attention_mask):
            return self.inner(input_ids=input_ids, attention_mask=attention_mask)[0]

    ids, names = torch.ones((2, 8), dtype=torch.long), ["input_ids", "attention_mask"]
    axes = {name: {0: "texts", 1: "tokens"} for name in names}
    options = {"input_names": names, "dynamic_axes": axes, "dynamo": False}
    torch.onnx.export(Network().eval(), (ids, ids.clone()), folder / "model.onnx", **options)


def compare(title, model, folder):
    import numpy as np
    import pandas as pd
    from sklearn.preprocessing import normalize

    import nebc_bayes as nb

    theirs = normalize(json.loads((folder / "vectors.json").read_text()))
    table = pd.DataFrame({"text": TEXTS})
    ours = nb.TableEncoder(text="text", embed=model).fit_transform(table).to_numpy()
    cosine, gap = (ours * theirs).sum(axis=1).min(), np.abs(ours - theirs).max()
    return f"| {title} | {cosine:.7f} | {gap:.0e} |"


def table():
    if not (peer := os.environ.get("PEER_PYTHON")):
        raise SystemExit("Set PEER_PYTHON to a Python with sentence-transformers and onnx.")
    lines = ["| Model | Smallest cosine | Largest difference |", "|---|---|---|"]
    with tempfile.TemporaryDirectory() as root:
        for number, (title, name, settings) in enumerate(MODELS):
            folder = Path(root, str(number))
            call = f"save_with_peer({name!r}, {settings!r}, Path({str(folder)!r}))"
            program = f"from benchmarks.sentence_models import *; {call}"
            subprocess.run([peer, "-c", program], check=True)
            if number == 0:
                lines.append(compare(f"The default, from the Hub, against {title}", True, folder))
            lines.append(compare(title, str(folder), folder))
    return {"sentence-models": "\n".join(lines)}
