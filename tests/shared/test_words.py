"""Titles are matched by their words, in any script."""

from dataclasses import replace

import pytest

from bundles import as_bundle, tags_contents
from tacitrec import Ranker
from tacitrec_shared.scorers.words import words

UNRELATED = ["รองเท้าวิ่งผู้ชาย", "หม้อหุงข้าวไฟฟ้า", "자전거 헬멧", "自行车头盔", "Blue kettle"]
TWINS = [
    ("ต้มยำกุ้งน้ำข้น", "ต้มยำปลา"),
    ("된장찌개", "차돌된장찌개"),
    ("红烧牛肉面", "清炖牛肉面"),
    ("绿 茶", "茶"),
    ("قهوة عربية", "قَهْوَة"),
    ("שָׁלוֹם", "שלום עולם"),
    ("KIRMIZI masa", "kırmızı halı"),
    ("Große Tasse", "GROSSE Schale"),
    ("ΟΔΟΣ", "οδός"),
    ("Souls™ II", "Lost souls"),
]


@pytest.mark.parametrize("title", [title for pair in TWINS for title in pair])
def test_a_near_twin_comes_first(title):
    titles = [*UNRELATED, *(each for pair in TWINS for each in pair)]
    contents = tags_contents(dict.fromkeys(titles, ()))
    bundle = as_bundle(replace(contents, catalog=replace(contents.catalog, titles=titles)))
    (twin,) = {each for pair in TWINS if title in pair for each in pair} - {title}
    assert Ranker(bundle).similar(title, 1)[0].item_id == twin


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Crème BRÛLÉE, part 12 (1997)", ["creme", "brulee", "part", "1997"]),
        ("東京タワー 茶", ["東京", "京タ", "タワ", "ワー", "茶"]),
        ("ภาษาไทย", ["ภาษ", "าษา", "ษาไ", "าไท", "ไทย"]),
        ("हिन्दी।शब्द", ["हिन्दी", "शब्द"]),
    ],
)
def test_words_ignore_case_and_accents_and_keep_vowel_signs(text, expected):
    assert [word.strip() for word in words(text)] == expected
