"""A log whose users' tastes are known, and profiles made from that knowledge.

Every user is shown 24 topics about equally often. They love eight, are lukewarm about eight and
dislike eight, and like an item 90%, 55% or 20% of the time.
"""

import random
from collections import defaultdict

from gistbench.tests.standin import write_rows

TOPICS = (  # noqa: SIM905
    "chess surfing baking jazz tennis pottery camping anime poker skiing knitting opera rowing "
    "boxing gardening astronomy cycling origami karate fishing ballet golf sushi archery"
).split()
LOVED, LUKEWARM, DISLIKED = 0.9, 0.55, 0.2


class KnownTastes:
    """`rows` are oldest first, and an object's id is its user, a dash and its time."""

    def __init__(self, users, rows_each, seed=0):
        stream = random.Random(seed)
        self.rows, self.tastes, self.rows_each = [], {}, rows_each
        for user in (f"u{number}" for number in range(users)):
            chances = stream.sample([LOVED, LUKEWARM, DISLIKED] * 8, len(TOPICS))
            self.tastes[user] = dict(zip(TOPICS, chances, strict=True))
            for time in range(1, rows_each + 1):
                topic = stream.choice(TOPICS)
                liked = stream.random() < self.tastes[user][topic]
                signal = "explicit_positive" if liked else "implicit_negative"
                self.rows.append(
                    (user, f"{user}-{time}", f"#{topic} {user[1:]}.{time}", signal, time)
                )

    def write(self, path="tastes.csv"):
        return write_rows(path, self.rows)

    def profiles(self, chances, *, cite="positives", holdout=0.2):
        """For each user, the topics that they like with one of these chances, with citations."""
        cited = defaultdict(lambda: defaultdict(list))
        for user, id_, text, signal, time in self.rows:
            topic = text.split()[0].lstrip("#")
            if self.tastes[user][topic] in chances and time <= self.rows_each * (1 - holdout):
                ids = cited[user][f"{topic.title()} videos"]
                if cite == "everything" or (cite == "positives" and signal.endswith("positive")):
                    ids.append(id_)
        return cited
