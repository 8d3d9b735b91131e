"""A spam filter that learns from a stream in constant memory. Each batch is judged before it is learned from."""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer

from widemargin import Perceptron

BATCH = 100
CLASSES = ["ham", "spam"]
WORDS = {
    "ham": "lunch home sorry later meeting tonight thanks mum train late dinner love tomorrow work sleep",
    "spam": "free prize winner claim cash urgent offer voucher ringtone bonus award guaranteed unsubscribe",
    "either": "you the to call now today your for and text get have is on we this please time new week",
}


def generated_batches(count: int = 40) -> Iterator[pd.DataFrame]:
    """Strings of common words, with a few from the message's own class and now and then one from the other."""
    random = np.random.default_rng(0)

    def message(kind: str) -> str:
        sources = random.choice(["either", kind, "spam" if kind == "ham" else "ham"], 12, p=[0.65, 0.3, 0.05])
        return " ".join(random.choice(WORDS[source].split()) for source in sources)

    for _ in range(count):
        kinds = random.choice(CLASSES, BATCH, p=[0.85, 0.15])
        yield pd.DataFrame({"type": kinds, "text": [message(kind) for kind in kinds]})


def filter_stream(batches: Iterator[pd.DataFrame]) -> None:
    # Hashing needs no vocabulary, so a word first seen late in the stream still gets a column.
    vectorizer = HashingVectorizer(n_features=2**18, ngram_range=(1, 2), alternate_sign=False)
    model = Perceptron(keep="average")
    judged = spam = caught = blocked = 0
    for number, batch in enumerate(batches):
        X, is_spam = vectorizer.transform(batch["text"]), batch["type"].to_numpy() == "spam"
        if number:
            flagged = model.predict(X) == "spam"
            judged, spam = judged + len(batch), spam + is_spam.sum()
            caught, blocked = caught + (flagged & is_spam).sum(), blocked + (flagged & ~is_spam).sum()
            if number % 10 == 0:
                print(f"{judged:6,} messages judged: {1 - (spam - caught + blocked) / judged:.1%} right")
        model.partial_fit(X, batch["type"], classes=CLASSES)
    print(f"Caught {caught} of {spam} spam messages, and wrongly blocked {blocked} of {judged - spam:,} others.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="?", help="a UTF-8 CSV file with the columns type (ham or spam) and text")
    path = parser.parse_args().csv
    if path is None:
        print("No CSV file was given, so these messages are generated. They say nothing about real spam.")
        filter_stream(generated_batches())
        return
    try:
        filter_stream(pd.read_csv(path, usecols=["type", "text"], dtype=str, keep_default_na=False, chunksize=BATCH))
    except (OSError, ValueError) as error:
        parser.error(f"{path}: {error}")


if __name__ == "__main__":
    main()
