import random
import unicodedata

import pytest

from regleta.text import fold, unaccented


@pytest.mark.parametrize(
    ("text", "without_accents", "folded"),
    [
        ("Plain ASCII", "Plain ASCII", "plain ascii"),
        ("Ñandú Việt", "Nandu Viet", "nandu viet"),
        ("Straße Łódź Þór", "Straße Łodz Þor", "strasse lodz thor"),
        ("\ufb01le \uff21", "file A", "file a"),
        ("O\u2019Brien", "O\u2019Brien", "o'brien"),
        ("Ψυχή", "Ψυχη", "ψυχη"),
        ("Йод ли\u0301ния", "Йод линия", "йод линия"),
        ("שָׁלוֹם", "שלום", "שלום"),
        ("パス 한국 हिन्दी ไม้", "パス 한국 हिन्दी ไม้", "パス 한국 हिन्दी ไม้"),
    ],
)
def test_accents_go_and_letters_stay_however_they_are_encoded(text, without_accents, folded):
    for form in ("NFC", "NFD"):
        assert unaccented(unicodedata.normalize(form, text)) == without_accents
        assert fold(unicodedata.normalize(form, text)) == folded


def test_all_marks_gives_the_folding_that_is_stored():
    assert fold("Йод パス ไม้ ᾳ Đặng Ħæð Œuvre İı", all_marks=True) == "иод ハス ไม αι dang haed oeuvre ii"
    assert unaccented("A\u20d7b パ", all_marks=True) == "Ab ハ"


@pytest.mark.parametrize("all_marks", [False, True])
def test_words_fold_alike_alone_and_in_a_text(all_marks):
    chance = random.Random(1)
    for _ in range(500):
        words = ["".join(chr(chance.randrange(0x41, 0x700)) for _ in range(5)) for _ in range(3)]
        alone = [fold(word, all_marks=all_marks) for word in words]
        assert fold(" ".join(words), all_marks=all_marks) == " ".join(alone)
