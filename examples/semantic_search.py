"""Semantic search over text, with all-MiniLM-L6-v2. The first run downloads the model from Hugging Face.

pip install . huggingface_hub onnxruntime tokenizers
python examples/semantic_search.py "how do I get my money back?" --where "topic = 'billing'"
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import lshdb

MODEL = "Xenova/all-MiniLM-L6-v2"
ARTICLES = [
    ("billing", "Refunds reach your card within five working days."),
    ("billing", "Invoices can be downloaded from the orders page."),
    ("billing", "Cancel your subscription at any time in the settings."),
    ("account", "Reset a forgotten password with the link that we email to you."),
    ("account", "Two-factor codes protect you from stolen credentials."),
    ("delivery", "Parcels that arrive broken are replaced free of charge."),
    ("delivery", "Follow your order with the courier's tracking number."),
    ("delivery", "We ship to most countries in Europe and Asia."),
]


class Embedder:
    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(256)
        self.model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"))

    def __call__(self, texts: list[str]) -> np.ndarray:
        tokens = self.tokenizer.encode_batch(texts)
        ids = np.array([text.ids for text in tokens], np.int64)
        mask = np.array([text.attention_mask for text in tokens], np.int64)
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        words: np.ndarray = self.model.run(None, feed)[0]
        # Cosine ignores length, so the sum over the tokens serves as their mean.
        return np.asarray(words.sum(axis=1, where=mask[:, :, None] == 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("question", nargs="?", default="how do I get my money back?")
    parser.add_argument("--where", help="a condition on the columns topic and text")
    args = parser.parse_args()
    embed = Embedder()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "help.lsh")
        payloads = [{"topic": topic, "text": text} for topic, text in ARTICLES]
        vectors = embed([text for _, text in ARTICLES])
        lshdb.build(path, vectors, metric="cosine", payloads=payloads, meta={"model": MODEL})

        # Vectors of two models do not compare, so an index made by another is refused.
        index = lshdb.open(path, expect={"model": MODEL})
        found = index.search(embed([args.question])[0], k=3, where=args.where, select="all")
        for distance, article in zip(found.distances, found.payloads or [], strict=True):
            print(f"{1 - distance:.2f}  {article['topic']:9} {article['text']}")


if __name__ == "__main__":
    main()
