"""Generate a log that is shaped like the official split.

    python benchmarks/official_shape.py 1000 log.csv

A row has eight hashtags, six of them from its object's topic. Each user favours a few topics and
skips mostly the others. 1,000 users make about 575 MB of CSV, with a million distinct objects.
"""

import argparse

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

TOPICS = """
Baking Barbecue Basketball Birding Boxing Camping Ceramics Chess Climbing Coffee Comedy Cosplay
Cricket Crochet Cycling Dance Drumming Fashion Fishing Football Gaming Garden Golf Guitar Hiking
History Horses Investing Jazz Karate Kittens Lego Magic Makeup Motorbike Nails Opera Origami
Painting Parenting Physics Piano Pilates Poetry Puppies Ramen Robots Running Sailing Sewing Skating
Skiing Sneakers Space Surfing Sushi Tattoo Tennis Trains Travel Trucks Vegan Wedding Woodwork Yoga
""".split()  # noqa: SIM905
FACETS = """
Tips Life Lover Daily Basics Fails Goals Ideas Hacks Fans Club Time Skills Story Gear Lesson Review
Art Fun Pro
""".split()  # noqa: SIM905
GENERAL = ["#Viral", "#Trending", "#ForYou", "#Reels", "#MustWatch", "#GoodVibes", "#Explore"]
SIGNAL_SHARES = {"explicit_positive": 0.03, "implicit_positive": 0.70, "implicit_negative": 0.27}
FAVOURITE_TOPICS = 8
OBJECTS_PER_ROW = 0.245


def generate(users: int, rows_per_user: int = 4200, seed: int = 0) -> pd.DataFrame:
    """A log with integer ids and times, each user's rows together and oldest first."""
    rng = np.random.default_rng(seed)
    rows = users * rows_per_user
    per_topic = max(20, round(rows * OBJECTS_PER_ROW / len(TOPICS)))

    user = np.repeat(np.arange(users), rows_per_user)
    signal = rng.choice(len(SIGNAL_SHARES), rows, p=list(SIGNAL_SHARES.values()))
    favourites = rng.random((users, len(TOPICS))).argsort()[:, :FAVOURITE_TOPICS]
    on_topic = rng.random(rows) < np.array([0.95, 0.8, 0.05])[signal]
    topic = np.where(
        on_topic,
        favourites[user, rng.integers(FAVOURITE_TOPICS, size=rows)],
        rng.integers(len(TOPICS), size=rows),
    )
    object_id = topic + len(TOPICS) * rng.integers(per_topic, size=rows)
    gaps = rng.integers(1, 120, (users, rows_per_user))
    return pa.table(
        {
            "interaction_type": pa.array(list(SIGNAL_SHARES)).take(signal),
            "user_id": user + 1,
            "object_id": object_id + 1,
            "interaction_time": 1_775_000_000 + gaps.cumsum(axis=1).ravel(),
            "object_text": _texts(per_topic * len(TOPICS), rng).take(object_id),
        }
    ).to_pandas()


def _texts(objects: int, rng: np.random.Generator) -> pa.Array:
    """Object `i` is about topic `i % len(TOPICS)`."""
    topic = np.arange(objects) % len(TOPICS)
    tags = pa.array([f"#{name}{facet}" for name in TOPICS for facet in FACETS], pa.large_string())
    general = pa.array(GENERAL, pa.large_string())
    facets = rng.random((objects, len(FACETS)), np.float32).argsort()[:, :6]
    extras = rng.random((objects, len(GENERAL)), np.float32).argsort()[:, :2]
    return pc.binary_join_element_wise(
        *(tags.take(topic * len(FACETS) + facet) for facet in facets.T),
        *(general.take(np.ascontiguousarray(extra)) for extra in extras.T),
        pa.scalar(" ", pa.large_string()),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a log shaped like the official split.")
    parser.add_argument("users", type=int)
    parser.add_argument("output", help="a CSV file")
    arguments = parser.parse_args()
    table = pa.Table.from_pandas(generate(arguments.users))
    pyarrow.csv.write_csv(table, arguments.output, pyarrow.csv.WriteOptions(quoting_style="none"))
