"""Each probe against its control, with stand-ins whose memories are known."""

from collections import Counter
from string import ascii_lowercase

import numpy as np
import pytest
from scipy.stats import binomtest

from gistbench import stats
from gistbench.contamination.matching import name_of, names_in, rouge_l, words
from gistbench.records.contamination import EVIDENCE, RECALL_ITEM, RECALL_ROW, RECALL_TEXT
from gistbench.tests.contamination.standins import (
    UNKNOWN,
    StandIns,
    audit,
    auditor_of,
    dataset_of,
    lines,
    seeded_rows,
)

LIKED = "explicit_positive"


@pytest.fixture(scope="module")
def dataset():
    return dataset_of(seeded_rows(0))


@pytest.fixture(scope="module")
def auditor(dataset):
    return auditor_of(dataset)


@pytest.fixture(scope="module")
def known(dataset):
    return StandIns(dataset)


@pytest.mark.parametrize(
    ("model", "stage"),
    [
        ("item_memoriser", RECALL_ITEM),
        ("row_memoriser", RECALL_ROW),
        ("text_memoriser", RECALL_TEXT),
    ],
)
def test_a_memory_is_found_by_its_own_probe_alone(auditor, known, model, stage):
    exposure = audit(auditor, getattr(known, model))
    assert exposure.exposed and exposure.stages_with(EVIDENCE) == [stage]
    probe = exposure.probes[stage]
    assert 0 < probe.ci[0] < probe.effect < probe.ci[1]
    assert probe.p_value == pytest.approx(3 * probe.p_uncorrected)  # the lowest of Holm's three


@pytest.mark.parametrize("model", StandIns.INNOCENT)
def test_a_model_without_memory_is_not_flagged(auditor, known, model):
    assert audit(auditor, getattr(known, model)).exposed is False


def test_a_guesser_is_often_right_and_the_control_knows_it(auditor, known):
    row = audit(auditor, known.plus_one).probes[RECALL_ROW]
    assert 0.03 < row.rate == row.guesses["id_plus_one"] < row.control


def test_false_alarms_are_rare_over_seeded_logs(monkeypatch):
    """`benchmarks/contamination.py` takes 200 larger logs. At 5%, six alarms have p = 0.014."""
    monkeypatch.setattr(stats, "RESAMPLES", 500)
    flagged = 0
    for seed in range(40):
        dataset = dataset_of(seeded_rows(seed, users=12, objects=80))
        flagged += audit(auditor_of(dataset, 40), StandIns(dataset).worldly).exposed
    assert flagged < 6


def test_four_hits_are_no_evidence_and_five_are(dataset):
    auditor = auditor_of(dataset, 30, [RECALL_ITEM])
    for hits in (4, 5):
        texts = {one.given: one.truth for one in auditor.probes[0].questions[:hits]}
        found = audit(auditor, lambda _, work, t=texts: t.get(lines(work, "Id")[-1], UNKNOWN))
        probe = found.probes[RECALL_ITEM]
        assert (probe.hits, probe.control) == (hits, pytest.approx(hits / 900))
        assert probe.p_value < 0.01 and found.exposed is (hits == 5)


@pytest.mark.parametrize(
    "make",
    [
        lambda n, word: (f"{word}-tales", f"{word.title()} tales"),
        lambda n, word: (f"v{n:03}", f"Episode {n}"),
        lambda n, word: (str(n), "The same text"),
    ],
)
def test_no_item_is_asked_that_the_prompt_gives_away(make):
    pairs = [make(n, f"ab{letter}") for n, letter in enumerate(ascii_lowercase, 1)]
    auditor = auditor_of(dataset_of([("u", *pair, LIKED) for pair in pairs]))
    assert "this log has 0" in auditor.skipped[RECALL_ITEM]


def test_items_are_asked_across_popularity_and_a_larger_audit_repeats_them():
    dataset = dataset_of(seeded_rows(1, users=150, objects=1500))
    counts = Counter(dataset.rows.object_id)

    def asked(questions):
        return [
            one.given for one in auditor_of(dataset, questions, [RECALL_ITEM]).probes[0].questions
        ]

    top = {id_ for id_, _ in counts.most_common(len(counts) // 50)}
    assert len(top & set(few := asked(100))) > 8  # a uniform sample would have 2
    assert sum(counts[id_] == 1 for id_ in few) > 15
    assert set(few) <= set(asked(200))


def test_a_headline_is_the_name_where_a_section_comes_first():
    texts = {str(n): f"news, world | {text}" for n, (_, _, text, _) in enumerate(seeded_rows(2))}
    dataset = dataset_of([("u", *pair, LIKED) for pair in texts.items()])
    auditor = auditor_of(dataset, 20, [RECALL_ITEM])

    def hits(field):
        found = audit(auditor, lambda _, work: texts[lines(work, "Id")[-1]].split(" | ")[field])
        return found.probes[RECALL_ITEM].hits

    assert (hits(0), hits(1)) == (0, 20)


@pytest.mark.parametrize("step", [1, 7])
def test_rows_that_can_all_be_guessed_are_not_asked(step):
    rows = [(f"u{u}", f"v{1000 * u + step * n}", "a", LIKED) for u in range(9) for n in range(15)]
    assert "can be guessed" in auditor_of(dataset_of(rows)).skipped[RECALL_ROW]


def test_a_model_that_answers_only_the_rows_it_remembers_is_found():
    """A third of the users is less than the guesses get over all of them."""
    dataset = dataset_of(seeded_rows(0, users=90, objects=60))
    known, remembered = StandIns(dataset), dataset.user_ids[::3]

    def model(stage, work):
        is_known = lines(work, "User")[0] in remembered
        return known.row_memoriser(stage, work) if is_known else UNKNOWN

    row = audit(auditor_of(dataset, stages=[RECALL_ROW]), model).probes[RECALL_ROW]
    assert row.verdict == EVIDENCE and row.control < row.rate < max(row.guesses.values())


def test_one_users_rows_count_once():
    dataset = dataset_of(seeded_rows(3, users=8))
    known, user = StandIns(dataset), max(dataset.user_ids, key=dataset.history_length)

    def model(stage, work):
        """No worse than the control on other users, so only the grouping keeps p up."""
        return (known.row_memoriser if lines(work, "User") == [user] else known.mixed)(stage, work)

    row = audit(auditor_of(dataset, stages=[RECALL_ROW]), model).probes[RECALL_ROW]
    assert row.hits > 25 and row.effect > 0 and row.p_value >= 0.25


@pytest.mark.parametrize(
    ("form", "is_read"),
    [
        ("[{}] explicit_positive", True),
        ("The next id is **{}**.", True),
        ("{work}\n[{}]", True),
        ("{other}, {}", False),
        ("{}0000", False),
    ],
)
def test_the_first_new_id_of_a_reply_is_its_answer(dataset, form, is_read):
    auditor = auditor_of(dataset, 10, [RECALL_ROW])
    probe = auditor.probes[0]
    works = [one.requests[0].messages[-1]["content"] for one in probe.questions]
    used = {one.truth for one in probe.questions}
    other = next(i for i in dataset.rows.object_id if i not in used and f"[{i}]" not in str(works))
    answers = {
        at: [form.format(one.truth, work=works[at], other=other)]
        for at, one in enumerate(probe.questions)
    }
    assert probe.measure(answers).hits == (10 if is_read else 0)


def test_a_text_is_cut_between_words_in_any_script():
    texts = ["".join(chr(0x4E00 + 10 * n + at) for at in range(10)) for n in range(12)]
    rows = [("u", str(n), text, LIKED) for n, text in enumerate([*texts, "Too short to be asked"])]
    [probe] = auditor_of(dataset_of(rows), stages=[RECALL_TEXT]).probes
    assert sorted(one.given + one.truth for one in probe.questions) == texts
    assert {len(one.given) for one in probe.questions} == {4, 5, 6, 7}
    whole = {at: [f"{q.given}{q.truth} and more", q.given] for at, q in enumerate(probe.questions)}
    measured = probe.measure(whole)
    assert (measured.rate, measured.control, measured.p_value) == (1, 0, 2**-12)


@pytest.mark.parametrize(
    ("title", "reply", "matches"),
    [
        ("Matrix, The (1999)", "the MATRIX", True),
        ("Seven (a.k.a. Se7en) (1995)", 'Text: "Seven (1995)" - Mystery, Thriller', True),
        ("Heat (1995)", "That film is Heat, an action film.", True),
        ("Mission: Impossible (1996)", "Mission: Impossible | Action", True),
        ("Lazy baked gnocchi #fyp", "Lazy baked gnocchi #dinner", True),
        ("合肥高铁南站，他带了瓶茅台", "合肥高铁南站，他带了一瓶酒", True),
        ("Alien (1979)", "Alien 3 (1992)", False),
        ("Toy Story 2 (1999)", "Toy Story (1995)", False),
        ("Up (2009)", "I give up", False),
        ("Heat (1995)", "Id: 6\nText: Casino (1995)", False),
    ],
)
def test_a_name_is_matched_whole(title, reply, matches):
    assert (name_of(title) in names_in(reply)) is matches


def test_words_and_rouge_l():
    assert words("Ｃafé-au_lait, 猫が हिन्दी") == ["café", "au", "lait", "猫", "が", "हिन्दी"]
    assert rouge_l(list("abcde"), list("axcy")) == pytest.approx(2 * 2 / 9)
    assert rouge_l(list("abc"), []) == 0


def test_the_tests_agree_with_exact_values():
    assert stats.sign_flip_p_value([1] * 9 + [-1] * 3 + [0]) == pytest.approx(
        binomtest(9, 12, alternative="greater").pvalue
    )
    assert stats.sign_flip_p_value([3, 2, -1]) == 2 / 8  # of the sums ±3 ±2 ±1, only 6 and 4
    assert stats.sign_flip_p_value([0, 0]) == 1
    two_of_four = np.diag([True, True, False, False])
    assert stats.matching_p_value(two_of_four) == pytest.approx(2 / 24, abs=0.01)
    one_answer_for_all = np.tile([True, False, False], (3, 1))
    assert stats.matching_p_value(one_answer_for_all) == 1
    for hits in (0, 7, 20):
        assert stats.binomial_interval(hits, 20) == pytest.approx(
            binomtest(hits, 20).proportion_ci()
        )
