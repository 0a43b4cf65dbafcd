import random
import subprocess
import sys
import unicodedata

import pytest

from regleta.features.tool_search.words import words as tool_words
from regleta.text import fold, unaccented, words
from regleta_sql.domain.search import words as table_words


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


@pytest.mark.parametrize("split", [words, tool_words, table_words])
def test_no_mark_or_unseen_character_splits_a_word(split):
    assert split(fold("दिल। दाल, ছুটি ދިވެހި شَرِبَ Ur\u00adlaub")) == ["दिल", "दाल", "ছুটি", "ދިވެހި", "شرب", "urlaub"]


@pytest.mark.parametrize("split", [tool_words, table_words])
@pytest.mark.parametrize(
    ("word", "text"), [("เงินเดือน", "ตารางเงินเดือนพนักงาน"), ("급여", "급여를"), ("كتاب", "کِتاب")]
)
def test_tools_and_tables_are_found_by_a_word_in_any_script(split, word, text):
    assert set() < set(split(word)) <= set(split(text))


def test_the_gateway_starts_without_the_unicode_library():
    script = "import sys, regleta.text, regleta.features.guard.long_text; sys.exit('regex' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_all_marks_gives_the_folding_that_is_stored():
    assert fold("Йод パス ไม้ ᾳ Đặng Ħæð Œuvre İı", all_marks=True) == "иод ハス ไม αι dang haed oeuvre ii"
    assert fold("a\u00adb کیة", all_marks=True) == "a\u00adb کیة"
    assert unaccented("A\u20d7b パ", all_marks=True) == "Ab ハ"


@pytest.mark.parametrize("all_marks", [False, True])
def test_words_fold_alike_alone_and_in_a_text(all_marks):
    chance = random.Random(1)
    for _ in range(500):
        some = ["".join(chr(chance.randrange(0x41, 0x700)) for _ in range(5)) for _ in range(3)]
        alone = [fold(word, all_marks=all_marks) for word in some]
        assert fold(" ".join(some), all_marks=all_marks) == " ".join(alone)
