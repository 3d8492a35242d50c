import gzip
import json
import shutil
from pathlib import Path

import pytest

from gistbench.download import open_dataset
from gistbench.schema import DATASET_CONFIGS
from gistbench.tests.data.logs import contents, save

LIKED, SEEN = "explicit_positive", "implicit_positive"
SKIPPED, DISLIKED = "implicit_negative", "explicit_negative"
MOVIELENS = {
    "ratings.csv": "userId,movieId,rating,timestamp\n1,1,4.0,964982703\n1,2,2.5,964982704\n"
    "1,3,2.0,964982705\n2,1,5.0,964982706\n2,9,5.0,964982707\n",
    "movies.csv": 'movieId,title,genres\n1,"Fly, The",Horror|Sci-Fi\n2,=Pi,(no genres listed)\n'
    "3,Up,Family\n",
}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def publish(files):
    for name, content in files.items():
        save(gzip.compress(content.encode()) if name.endswith(".gz") else content, f"set/{name}")


@pytest.fixture
def convert(cli):
    def run(kind, files, *flags, source="set", output="out.parquet"):
        publish(files)
        report = json.loads(cli("convert", kind, source, "-o", output, "--json", *flags).stdout)
        dataset = open_dataset(output)
        assert dataset.config == DATASET_CONFIGS[kind]
        assert report["read"] == dataset.engagement_count + sum(report["dropped"].values())
        assert (report["users"], report["objects"]) == (len(dataset.user_ids), dataset.object_count)
        return contents(dataset), report["dropped"]

    return run


def test_movielens(convert):
    assert convert("movielens", MOVIELENS) == (
        [
            ("1", "3", "Up | Family", DISLIKED),
            ("1", "2", "=Pi", SEEN),
            ("1", "1", "Fly, The | Horror, Sci-Fi", LIKED),
            ("2", "1", "Fly, The | Horror, Sci-Fi", LIKED),
        ],
        {"its object is not in the item table": 1},
    )
    rows, _ = convert("movielens", {}, "--liked-from", 5, "--disliked-to", 2.5)
    assert [row[3] for row in rows] == [DISLIKED, DISLIKED, SEEN, LIKED]


def test_movielens_1m(convert):
    save("7::Amélie (2001)::Comedy|Romance\n".encode("latin-1"), "set/movies.dat")
    rows, _ = convert("movielens", {"ratings.dat": "1::7::5::978300760\n"})
    assert rows == [("1", "7", "Amélie (2001) | Comedy, Romance", LIKED)]


def test_movielens_100k(convert):
    films = [("1|Cérémonie, La (1995)", {8, 16}), ("2|unknown", {0})]
    items = "".join(
        f"{film}|01-Jan-1995||url|{'|'.join(str(int(at in genres)) for at in range(19))}\n"
        for film, genres in films
    )
    save(items.encode("latin-1"), "set/u.item")
    files = {"u.data": "9\t1\t5\t881250100\n9\t2\t3\t881250000\n", "ua.test": "8\t2\t4\t8812\n"}
    assert convert("movielens", files)[0] == [
        ("9", "1", "Cérémonie, La (1995) | Drama, Thriller", LIKED),
        ("9", "2", "unknown", SEEN),
    ]
    assert convert("movielens", {}, source="set/ua.test")[0] == [("8", "2", "unknown", LIKED)]


@pytest.mark.parametrize("output", ["o.csv", "o.jsonl", "o.csv.gz", "o.jsonl.gz"])
def test_every_output_has_one_digest_and_keeps_its_config_when_moved(convert, output):
    convert("movielens", MOVIELENS)
    convert("movielens", {}, output=output)
    moved = open_dataset(str(Path(output).rename(f"renamed-{output}")))
    assert (moved.digest, moved.config.name) == (open_dataset("out.parquet").digest, "movielens")


def test_a_csv_holds_no_formula(convert):
    convert("movielens", MOVIELENS, output="o.csv")
    assert '"\t=Pi"' in Path("o.csv").read_text()


@pytest.mark.parametrize("packing", ["zip", "gztar", "tar in zip"])
def test_an_archive_needs_no_unpacking(convert, packing):
    expected = convert("movielens", MOVIELENS)
    archive = shutil.make_archive("a/ml", "zip" if packing == "zip" else "gztar", ".", "set")
    if packing == "tar in zip":
        archive = shutil.make_archive("outer", "zip", "a")
    assert convert("movielens", {}, source=archive) == expected


def test_users_are_filtered_only_when_asked(convert):
    rows, dropped = convert("movielens", MOVIELENS, "--min-history", 2)
    assert ({row[0] for row in rows}, dropped["the user has under 2 rows"]) == ({"1"}, 1)
    rows, _ = convert("movielens", {}, "--max-users", 1, "--seed", 5)
    assert {row[0] for row in rows} == {"2"}  # random.Random(5).sample(["1", "2"], 1)


OLD_REVIEW = {"reviewerID": "A", "asin": "01", "overall": 5.0, "unixReviewTime": 10**9}
AMAZON = {
    2014: {
        "reviews_Digital_Music_5.json": lines(OLD_REVIEW | {"reviewText": "mine"}),
        "meta_Digital_Music.json": "{'asin': '01', 'title': 'Salt &amp; Sea', 'brand': \"O'Day\", "
        "'categories': [['Digital Music', 'Jazz'], ['Jazz', 'Bebop']], 'description': 'Live set'}",
    },
    2018: {
        "Digital_Music.json.gz": lines(OLD_REVIEW, OLD_REVIEW | {"asin": "02"}),
        "meta_Digital_Music.json.gz": lines(
            {"asin": "01", "title": "Salt & Sea", "brand": "O'Day"}
            | {"category": ["Jazz", "Bebop"], "description": ["<b>Live</b>", "set"]},
            {"asin": "02", "title": "var t = (new Date()).getTime();"},
        ),
    },
    2023: {
        "Digital_Music.jsonl": lines(
            {"user_id": "A", "parent_asin": "01", "asin": "x", "title": "My headline"}
            | {"rating": 5.0, "timestamp": 10**12}
        ),
        "meta_Digital_Music.jsonl": lines(
            {"parent_asin": "01", "title": "Salt & Sea", "store": "O'Day (Artist) Format: Audio CD"}
            | {"categories": ["Jazz", "Bebop"], "description": ["Live set"]}
        ),
    },
}


@pytest.mark.parametrize("year", AMAZON)
def test_amazon(convert, year):
    rows, _ = convert("amazon_digital_music", AMAZON[year])
    assert rows == [("A", "01", "Salt & Sea | O'Day | Jazz, Bebop | Live set", LIKED)]
    assert open_dataset("out.parquet").history("A").engagements[0].interaction_time == 10**9


def test_two_review_files_are_refused_until_one_is_named(cli, convert):
    publish(AMAZON[2014] | {"reviews_Digital_Music.json": lines(OLD_REVIEW | {"reviewerID": "B"})})
    result = cli("convert", "amazon_digital_music", "set", "-o", "o.csv", exit_code=2)
    assert "several files" in result.stderr
    source = "./set/reviews_Digital_Music.json"
    rows, _ = convert("amazon_digital_music", {}, "--description-length", 6, source=source)
    assert rows == [("B", "01", "Salt & Sea | O'Day | Jazz, Bebop | Live...", LIKED)]


def test_another_amazon_category_is_named_and_its_unrated_rows_are_counted(cli):
    review = {"user_id": "A", "parent_asin": "g", "timestamp": 10**12}
    gift_cards = {
        "Gift_Cards.jsonl": lines(*(review | {"rating": n} for n in (5.0, 3.0, 0.0, None))),
        "meta_Gift_Cards.jsonl": lines({"parent_asin": "g", "title": "Cinema voucher"}),
    }
    publish(AMAZON[2023] | gift_cards)
    command = ("convert", "amazon_digital_music", "set/Gift_Cards.jsonl", "-o", "o.csv")
    report = cli(*command, "--disliked-to", 0.5)
    assert "The rating is 0 or empty in 2 rows" in report.stderr
    assert [row[3] for row in contents(open_dataset("o.csv"))].count(SEEN) == 3
    assert open_dataset("o.csv").config.object_name == "product"
    cli(*command, "--object-name", "gift card")
    dataset = open_dataset("o.csv")
    assert (dataset.config.object_name, contents(dataset)[0][2]) == ("gift card", "Cinema voucher")


def test_a_publishers_layout_with_another_scale_is_refused(cli, convert):
    publish({"ratings.dat": "1::7::9::978300760\n1::7::4::978300761\n", "movies.dat": "7::Up::War"})
    assert "from 4 to 9" in cli("convert", "movielens", "set", "-o", "o.csv", exit_code=2).stderr
    rows, _ = convert("movielens", {}, "--liked-from", 8, "--disliked-to", 4)
    assert [row[3] for row in rows] == [DISLIKED, LIKED]


def test_an_item_file_may_lie_beside_an_archive_or_be_there_twice(cli, convert):
    publish({"ratings.csv": MOVIELENS["ratings.csv"]})
    shutil.make_archive("downloads/without", "zip", "set")
    save(MOVIELENS["movies.csv"], "downloads/movies.csv")
    expected = convert("movielens", MOVIELENS)
    assert convert("movielens", {}, source="downloads/without.zip") == expected

    shutil.make_archive("downloads/without", "zip", "set")
    assert convert("movielens", {}, source="downloads") == expected
    save(MOVIELENS["movies.csv"] + "9,Nine,War\n", "downloads/movies.csv")
    assert convert("movielens", {}, source="downloads/without.zip") == expected
    result = cli("convert", "movielens", "downloads", "-o", "o.csv", exit_code=2)
    assert "several files" in result.stderr


def test_yelp(convert):
    categories = {"a": "Thai, Bars", "b": ["Thai", "Bars"], "c": None}
    files = {
        "yelp_academic_dataset_business.json": lines(
            *({"business_id": k, "name": "Nok", "categories": v} for k, v in categories.items())
        ),
        "yelp_academic_dataset_review.json": lines(
            *(
                {
                    "user_id": "-u",
                    "business_id": k,
                    "stars": n,
                    "date": f"2018-07-0{n}",
                    "text": "!",
                }
                for k, n in zip("abc", (5, 3, 1), strict=True)
            )
        ),
    }
    assert [row[2:] for row in convert("yelp", files)[0]] == [
        ("Nok | Thai, Bars", LIKED),
        ("Nok | Thai, Bars", SEEN),
        ("Nok", DISLIKED),
    ]


def test_kuairec(convert):
    ratios = [2.01, 2, 1, 0.99, 0.5, 0.49]
    header = "user_id,video_id,timestamp,watch_ratio\n"
    levels = ",".join(f"{n}_level_category_name" for n in ("first", "second", "third"))
    files = {
        "data/small_matrix.csv": header + "".join(f"1,0,,{ratio}\n" for ratio in ratios),
        "data/big_matrix.csv": header + "2,0,1593898068.378,3\n",
        "data/kuairec_caption_category.csv": f"video_id,caption,topic_tag,{levels}\n"
        '0,晚饭\r后,"[运动,搞笑]",喜剧,UNKNOWN,-124\n',
    }
    rows, dropped = convert("kuairec", files)
    assert [row[3] for row in rows] == [LIKED, SEEN, SEEN, SKIPPED]
    assert dropped == {"the watch ratio is from 0.5 to under 1": 2}
    rows, _ = convert("kuairec", {}, "--matrix", "big")
    assert rows == [("2", "0", "晚饭 后 | 运动, 搞笑 | 喜剧", LIKED)]


def test_mind(convert, caplog):
    caplog.set_level("INFO")
    files = {
        "train/news.tsv": "".join(
            f'N{n}\tsports\tgolf\t"Title\tText\turl\t[]\t[]\n' for n in "1234"
        ),
        "train/behaviors.tsv": "1\tU1\t11/9/2019 6:42:51 PM\tN1 N2\tN3-1\n"
        "2\tU1\t11/10/2019 1:00:00 AM\tN1 N2\tN4-0\n3\tU2\t11/9/2019 1:00:00 AM\t\tN1-1\n",
        "test/behaviors.tsv": "1\tU3\t11/16/2019 1:00:00 AM\tN2\tN3 N4\n",
    }
    rows, dropped = convert("mind", files)
    assert [(user, article, signal) for user, article, _, signal in rows] == [
        ("U1", "N4", SKIPPED),
        ("U1", "N3", LIKED),
        ("U1", "N2", LIKED),
        ("U1", "N1", LIKED),
        ("U2", "N1", LIKED),
        ("U3", "N2", LIKED),
    ]
    assert rows[0][2] == 'sports, golf | "Title | Text'
    assert dropped == {
        "an earlier impression gave the same history": 2,
        "the impression has no click label": 2,
    }
    assert "give only histories" in caplog.text


SHELVES = [{"name": name} for name in ("to-read", "science-fiction", "books-i-own", "classics")]
BOOK = {"book_id": "70", "title": "Dune", "description": "Sand.", "popular_shelves": SHELVES}
UCSD = {
    "goodreads_books.json.gz": lines(BOOK | {"authors": [{"author_id": "5"}]}),
    "goodreads_book_authors.json": lines({"author_id": "5", "name": "Frank Herbert"}),
}
STATES = [(True, 5), (True, 0), (False, 0)]
INTERACTIONS = {
    "json": {
        "goodreads_interactions_dedup.json": lines(
            *(
                {"user_id": "u", "book_id": "70", "is_read": read, "rating": rating}
                | {"date_added": "Fri Apr 19 08:15:15 -0700 2013"}
                for read, rating in STATES
            )
        )
    },
    "csv": {
        "goodreads_interactions.csv": "user_id,book_id,is_read,rating,is_reviewed\n"
        + "".join(f"u,0,{read:d},{rating},0\n" for read, rating in STATES),
        "book_id_map.csv": "book_id_csv,book_id\n0,70\n",
    },
}


@pytest.mark.parametrize("form", INTERACTIONS)
def test_goodreads_from_ucsd(convert, form):
    text = "Dune | Frank Herbert | science fiction, classics | Sand."
    assert convert("goodreads", UCSD | INTERACTIONS[form]) == (
        [("u", "70", text, LIKED), ("u", "70", text, SEEN)],
        {"the book is only shelved": 1},
    )


def test_a_missing_file_is_named(cli):
    publish(UCSD | INTERACTIONS["csv"])
    Path("set/book_id_map.csv").unlink()
    result = cli("convert", "goodreads", "set", "-o", "o.csv", exit_code=2)
    assert "set lacks book_id_map.csv" in result.stderr


def test_two_goodreads_genres_are_one_set_without_repeats(convert):
    genres = {"comics": ["u1", "u2"], "poetry": ["u2", "v2", "u3"]}  # a user and a book
    files = {}
    for genre, pairs in genres.items():
        books = sorted({book for _, book in pairs})
        files[f"goodreads_books_{genre}.json.gz"] = lines(
            *({"book_id": book, "title": f"Book {book}"} for book in books)
        )
        files[f"goodreads_interactions_{genre}.json.gz"] = lines(
            *({"user_id": u, "book_id": book, "is_read": True, "rating": 5} for u, book in pairs)
        )
    rows, dropped = convert("goodreads", files)
    assert [user + book for user, book, _, _ in rows] == ["u1", "u2", "u3", "v2"]
    assert dropped == {"another genre's file has the same row": 1}
    rows, dropped = convert("goodreads", {}, source="set/goodreads_interactions_poetry.json.gz")
    assert ([row[2] for row in rows], dropped) == (["Book 2", "Book 3", "Book 2"], {})


def test_goodbooks_rows_are_oldest_first(convert):
    files = {
        "ratings.csv": "user_id,book_id,rating\n1,1,5\n1,2,1\n",
        "books.csv": "book_id,goodreads_book_id,authors,title\n1,2,Ann,One\n2,1,Bo,Two\n",
        "book_tags.csv": "goodreads_book_id,tag_id,count\n2,8,90\n2,9,40\n",
        "tags.csv": "tag_id,tag_name\n8,to-read\n9,poetry\n",
    }
    rows, _ = convert("goodreads", files)
    assert rows == [("1", "2", "Two | Bo", DISLIKED), ("1", "1", "One | Ann | poetry", LIKED)]


def test_a_goodreads_library_export(convert):
    export = (
        "Book Id,Title,Author,My Rating,Exclusive Shelf,Bookshelves,Date Read,Date Added,"
        "My Review\n"
        '1,One,Ann,5,read,"poetry, owned",2020/01/05,2018/09/29,mine\n'
        "2,Two,Bo,0,read,,,2019/01/01,\n3,Three,Cy,0,to-read,to-read,,2021/01/01,\n"
    )
    assert convert("goodreads", {"books of mine.csv": export}, source="set/books of mine.csv") == (
        [("me", "1", "One | Ann | poetry", LIKED), ("me", "2", "Two | Bo", SEEN)],
        {"the book is only shelved": 1},
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["yelp", "set", "-o", "old.csv"], "needs yelp_academic_dataset_review.json"),
        (["movielens", "sett", "-o", "old.csv"], "Did you mean 'set'?"),
        (["movielens", "set", "-o", "old.txt"], "End it in .parquet"),
        (["movielens", "set", "-o", "old.csv", "--matrix", "big"], "--matrix does not apply"),
        (["movielens", "set", "-o", "old.csv", "--min-history", "9"], "nothing was written"),
        (["movielens", "set", "-o", "set/ratings.csv"], "already in use"),
        (["log", "set", "-o", "set/all.csv"], "would be read as part of set"),
    ],
)
def test_a_refused_conversion_changes_no_file(cli, arguments, message):
    publish(MOVIELENS)
    save("kept", "old.csv")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert message in cli("convert", *arguments, exit_code=2).stderr
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
