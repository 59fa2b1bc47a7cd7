"""Runs all-MiniLM-L6-v2 on sentences.txt and writes the .npy files beside it."""

from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FOLDER = Path(__file__).parent


def main() -> None:
    sentences = (FOLDER / "sentences.txt").read_text(encoding="utf-8").splitlines()
    model = SentenceTransformer(MODEL, device="cpu").eval()
    transformer = model[0].auto_model

    tokens = model.tokenizer(sentences, padding=True, return_tensors="pt")
    with torch.inference_mode():
        hidden = transformer(**tokens).last_hidden_state
    np.save(FOLDER / "hidden.npy", hidden.numpy())
    np.save(FOLDER / "mask.npy", tokens["attention_mask"].numpy())

    # The model's own pipeline, from text to embedding, shares no step with the lines above.
    np.save(FOLDER / "embeddings.npy", model.encode(sentences))


if __name__ == "__main__":
    main()
