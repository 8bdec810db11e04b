"""Fine-tunes BERT-tiny to tell positive sentences from negative ones, with nothing changed for
encryption. It takes about two minutes on one core.

    python examples/fine_tune_sentiment.py sst2_train.tsv bert-tiny-sst2

Each line of the first file is a sentence, a tab, and 0 or 1, as in the Stanford Sentiment Treebank.
The folder gets the model and its tokenizer, which `from_pretrained` loads.
"""

import argparse
from pathlib import Path

import torch
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    get_linear_schedule_with_warmup,
)

PRETRAINED = "google/bert_uncased_L-2_H-128_A-2"
TOKENS, BATCH, EPOCHS, RATE = 32, 32, 3, 3e-4


def read_sentences(path: Path) -> tuple[list[str], list[int]]:
    rows = [line.rsplit("\t", 1) for line in path.read_text(encoding="utf-8").splitlines()]
    return [text for text, _ in rows], [int(label) for _, label in rows]


def fine_tune(sentences: list[str], labels: list[int], folder: Path) -> None:
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(PRETRAINED)
    model = AutoModelForSequenceClassification.from_pretrained(
        PRETRAINED, id2label={0: "negative", 1: "positive"}
    )
    tokens = tokenizer(
        sentences, padding="max_length", truncation=True, max_length=TOKENS, return_tensors="pt"
    )
    wanted = torch.tensor(labels)
    steps = EPOCHS * -(-len(sentences) // BATCH)
    optimizer = torch.optim.AdamW(model.parameters(), lr=RATE, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    model.train()
    for epoch in range(1, EPOCHS + 1):
        losses = []
        for rows in torch.randperm(len(sentences)).split(BATCH):
            loss = model(**{name: x[rows] for name, x in tokens.items()}, labels=wanted[rows]).loss
            loss.backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}", flush=True)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n\n")[0])
    parser.add_argument("sentences", type=Path, help="a file of labelled sentences")
    parser.add_argument("folder", type=Path, help="where to save the model")
    arguments = parser.parse_args()
    fine_tune(*read_sentences(arguments.sentences), arguments.folder)


if __name__ == "__main__":
    main()
