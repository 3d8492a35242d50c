"""One invented person's history, in the shapes that five services export it."""

import json
import zipfile
from datetime import datetime, timedelta

from gistbench.tests.data.logs import csv_text, save

GENRES = ["Chess", "Surfing", "Baking", "Jazz", "Camping", "Poker"]
ENDINGS = ['the "Café", again', "Season 1: Pilot", "1917", "Part Two [Remastered]", "東京"]
# Oldest first: a number, a title, a genre, a time, and whether the person liked it.
WORKS = [
    (
        n,
        f"{GENRES[n % 6]} story {n}: {ENDINGS[n % 5]}",
        GENRES[n % 6],
        datetime(2023, 1, 2, 20, 15, 30) + timedelta(days=n),
        n % 6 < 4,
    )
    for n in range(60)
]


def imdb():
    header = "Const,Your Rating,Date Rated,Title,Original Title,URL,Title Type,IMDb Rating,"
    header += "Runtime (mins),Year,Genres,Num Votes,Release Date,Directors"
    rows = [
        [
            *(f"tt{n:07}", 9 if liked else 4, f"{time:%Y-%m-%d}", title, title, "url", "Movie"),
            *(7.1, "", 1999, f"{genre}, Drama", 1200, "1999-03-31", ""),
        ]
        for n, title, genre, time, liked in WORKS
    ]
    save(csv_text(rows, header.split(",")).encode("utf-8-sig"), "ratings.csv")


def letterboxd():
    header = ["Date", "Name", "Year", "Letterboxd URI", "Rating"]
    rows = [
        [f"{time:%Y-%m-%d}", title, 1999, f"https://films.test/{n}", 4.5 if liked else 0.5]
        for n, title, _, time, liked in WORKS
    ]
    save(csv_text(rows, header, lineterminator="\r\n"), "letterboxd/ratings.csv")


def netflix():
    lines = [
        f'"{title.replace(chr(34), chr(34) * 2)}","{time.month}/{time.day}/{time:%y}"\n'
        for _, title, _, time, _ in reversed(WORKS)
    ]
    save("Title,Date\n" + "".join(lines) + '"","1/1/23"\n', "NetflixViewingHistory.csv")

    header = "Profile Name,Start Time,Duration,Attributes,Title,Supplemental Video Type,"
    header += "Device Type,Bookmark,Latest Bookmark,Country"
    views = [("me", time, title, "") for _, title, _, time, _ in reversed(WORKS)]
    views += [("me", WORKS[0][3], f"Clip: {kind}", kind) for kind in ("HOOK", "TRAILER")]
    views += [("Kids", time, title, "") for _, title, _, time, _ in WORKS[:12]]
    rows = [
        [profile, time, "00:40:13", "", title, kind, "TV", "00:40:13", "Not latest view", "US"]
        for profile, time, title, kind in views
    ]
    save(csv_text(rows, header.split(",")).encode("utf-8-sig"), "ViewingActivity.csv")


def spotify():
    plays = [
        {
            "ts": f"{time:%Y-%m-%dT%H:%M:%SZ}",
            "ms_played": 201_000,
            "master_metadata_track_name": title,
            "master_metadata_album_artist_name": f"{genre} Trio",
            "spotify_track_uri": f"spotify:track:{n}",
            "episode_name": None,
            "reason_end": "trackdone" if liked else "fwdbtn",
            "skipped": n >= 30 and not liked,  # false for all older plays
        }
        for n, title, genre, time, liked in WORKS
    ]
    podcast = dict.fromkeys(plays[0]) | {"ts": plays[0]["ts"], "episode_name": "Episode 1"}
    files = {"Audio_2023_0": plays[:40], "Audio_2023_1": plays[40:], "Video_2023": [podcast]}
    with zipfile.ZipFile("my_spotify_data.zip", "w") as archive:
        folder = "Spotify Extended Streaming History"
        archive.writestr(f"{folder}/ReadMeFirst_ExtendedStreamingHistory.pdf", "%PDF-1.4")
        for name, records in files.items():
            archive.writestr(f"{folder}/Streaming_History_{name}.json", json.dumps(records))

    year = [
        {"endTime": f"{time:%Y-%m-%d %H:%M}", "artistName": f"{genre} Trio", "trackName": title}
        | {"msPlayed": 201_000}
        for _, title, genre, time, _ in WORKS
    ]
    account = {
        "StreamingHistory_music_0": year[:40],
        "StreamingHistory_music_1": year[40:],
        "StreamingHistory_podcast_0": [{"endTime": year[0]["endTime"], "podcastName": "Talk"}],
        "Marquee": [{"artistName": "Jazz Trio", "segment": "Light listeners"}],
        "Userdata": {"username": "me", "country": "NZ"},
        "YourLibrary": {"tracks": [{"artist": "Jazz Trio", "track": "Pilot"}], "albums": []},
    }
    for name, content in account.items():
        save(json.dumps(content, indent=2, ensure_ascii=False), f"Spotify Account Data/{name}.json")


def youtube():
    usual = {"header": "YouTube", "products": ["YouTube"], "time": "2023-01-01T10:00:00Z"}
    views = [
        usual
        | {"title": f"Watched {title}", "titleUrl": f"https://videos.test/watch?v={n}"}
        | {"subtitles": [{"name": f"{genre} TV", "url": "url"}]}
        | {"time": f"{time:%Y-%m-%dT%H:%M:%S}{'.250' * (n % 2 == 0)}Z"}
        for n, title, genre, time, _ in reversed(WORKS)
    ]
    removed = usual | {"title": "Watched a video that has been removed"}
    ad = usual | {"title": "Watched Buy now", "titleUrl": "https://videos.test/watch?v=ad"}
    ad["details"] = [{"name": "From Google Ads"}]
    link = "https://videos.test/watch?v=private"
    private = usual | {"title": f"Watched {link}", "titleUrl": link}
    text = json.dumps([removed, private, *views, ad], indent=2, ensure_ascii=False)
    save(text.replace("=", "\\u003d"), "watch-history.json")


def save_all():
    for export in (imdb, letterboxd, netflix, spotify, youtube):
        export()
