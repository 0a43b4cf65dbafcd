"""A question finds its page in any script, and more words never lose it. The pages are fictional."""

import random

import pytest

from regleta.text import fold, words
from regleta_docs.domain.excerpts import excerpts
from regleta_docs.domain.queries import Query
from regleta_docs.domain.words import is_syllable, stop_words
from tests.plugins.docs.test_index import found, indexed

# A question, its page, and a page in the same language on another subject.
QUESTIONS = {
    "Hindi": ("मुझे कितनी छुट्टियाँ मिलती हैं?", "हर कर्मचारी की छुट्टी बीस दिन है।", "वेतन महीने के अंत में आता है।"),
    "Bengali": ("ছুটির নিয়ম কী?", "কর্মীরা বিশ দিন ছুটি পান।", "বেতন মাসের শেষে আসে।"),
    "Tamil": ("விடுமுறையை எப்படி கேட்பது?", "ஆண்டு விடுமுறை இருபது நாட்கள்.", "சம்பளம் மாத இறுதியில் வரும்."),
    "Arabic": ("كيف أطلب الاجازة؟", "لكل موظف إِجَـــازَةٌ سنوية.", "يدفع الراتب في آخر الشهر."),
    "Arabic prefixes": ("ما هو راتبي؟", "جدول خاص بالراتب.", "ما هو موعد الاجتماع؟"),
    "Persian": ("كتاب كجاست؟", "کتاب\u200cها در قفسه هستند.", "حقوق آخر ماه پرداخت می\u200cشود."),
    "Hebrew": ("איך יוצאים לחופשה?", "הַחֻפְשָׁה, או החופשות, באישור מנהל.", "איך משלמים את השכר"),
    "Thai": ("ฉันลาพักร้อนได้กี่วัน", "พนักงานมีสิทธิ์ลาพักร้อนปีละสิบวัน", "เงินเดือนจ่ายทุกวันสิ้นเดือน"),
    "Lao": ("ຂ້ອຍລາພັກໄດ້ຈັກມື້", "ພະນັກງານມີສິດລາພັກສິບມື້", "ເງິນເດືອນຈ່າຍທ້າຍເດືອນ"),
    "Khmer": ("តើខ្ញុំអាចឈប់សម្រាកបានប៉ុន្មានថ្ងៃ", "បុគ្គលិកមានសិទ្ធិឈប់\u200bសម្រាក", "ប្រាក់ខែបើកនៅចុងខែ"),
    "Burmese": ("ခွင့်ရက်ဘယ်လောက်ရမလဲ", "ဝန်ထမ်းများခွင့်ရက်ဆယ်ရက်ရသည်။", "လစာကိုလကုန်တွင်ပေးသည်။"),
    "Tibetan": ("གུང་སེང་ཉིན་ག་ཚོད་ཡོད།", "ལས་བྱེད་པར་གུང་སེང་ཉིན་བཅུ་ཐོབ།", "ཟླ་ཕོགས་ཟླ་མཇུག་ལ་སྤྲོད།"),
    "Korean": ("휴가는 며칠인가요?", "직원은 휴가를 받습니다.", "급여는 월말에 나옵니다."),
    "Korean syllable": ("집은 어디예요?", "집을 구합니다.", "급여는 월말에 나옵니다."),
    "Japanese": ("休暇は何日ありますか", "年次休暇は二十日です。", "給与は月末に払います。"),
    "Chinese": ("我的猫", "办公室不能养猫。", "工资月底发放。"),
    "Greek": ("Πόσες άδειες δικαιούμαι;", "Η ΑΔΕΙΑ είναι είκοσι ημέρες.", "Ο μισθός πληρώνεται."),
    "Russian": ("Сколько дней отпуска?", "Отпуском распоряжается отдел.", "Сколько платят в месяц"),
    "Turkish": ("İzinleri nasıl alırım?", "Yıllık İZİN yirmi gündür.", "Maaş nasıl ödenir"),
    "German": (
        "Wie ist das mit den Urlaubstagen?",
        "Zwanzig Urlaubs\u00adtage.",
        "Wie ist das mit dem Lohn?",
    ),
    "German compound": ("Wie viel Miete habe ich?", "Die Kaltmiete.", "Wie viel Lohn habe ich?"),
}
PAGES = list(dict.fromkeys(page for _, *pages in QUESTIONS.values() for page in pages))


@pytest.fixture(scope="module")
def index():
    with indexed(*PAGES) as index:
        yield index


@pytest.mark.parametrize("language", QUESTIONS)
def test_a_question_finds_its_page_first_and_shows_the_place(index, language):
    question, page, _ = QUESTIONS[language]
    query = Query.parse(question)
    assert index.rank(query, 1).best[0].path == f"{PAGES.index(page)}.md"
    with indexed(f"Hay.\n\n{'Straw. ' * 60}{page}{' Grass.' * 60}") as long:
        assert page in excerpts(long.rank(query, 1).best[0].sections, query, 1)[0].text


@pytest.mark.parametrize(
    ("query", "meant", "other"),
    [
        ("दिल", "मेरा दिल", "मेरी दाल"),
        ("ज़रूरी", "जरूरी", "जारी"),
        ("شرب", "شَرِبَ", "ضَرَبَ"),
        ("שלום", "שָׁלוֹם", "חלום"),
        ("ข้าว", "กินข้าวเช้า", "อ่านข่าวเช้า"),
        ("Urlaubsregelung", "Urlaubs\u00adregelung", "Urlaubs regelung"),
        ("猫", "不能养猫", "不能养狗"),
        ("東京", "東京に行く", "京都に行く"),
        ("IT budget", "Ask IT.", "Ask us."),
    ],
)
def test_a_word_finds_itself_and_not_its_lookalike(query, meant, other):
    assert found(query, other, meant) == [meant]


FINDS = {
    "listen": "Call stopListening.",
    "qu": "Unique.",
    "canciones": "Una canción.",
    "studying": "She studied.",
    "son": "A son.",
    "=>": "x=>y",
    "-v": "Pass -vv.",
    "DEC-005": "See XDEC-0054.",
    "ependency injec": "Dependency injection",
    '"to be"': "Not to be.",
    "Rechnungen": "Eine Rechnung.",
    "狗": "他养狗了",
    "ปี": "ทุกปีใหม่",
    "Kim": "Ask Kim.",
    "Ella": "Ask Ella.",
}
ADDED = [
    "how",
    "do",
    "the",
    "what is",
    "de la",
    "zebra",
    "hay",
    "grass",
    "wie ist",
    "x_y",
    "(z)",
    "请问",
    "क्या",
]


def test_words_added_around_a_query_never_lose_its_page():
    chance = random.Random(0)
    cases = [*FINDS.items(), *(each[:2] for each in QUESTIONS.values())]
    with indexed(*(page for _, page in cases), "The grass.") as index:
        for number, (query, _) in enumerate(cases):
            for size in (0, 1, 1, 2, 3, 5, 8):
                added = chance.sample(ADDED, size)
                added.insert(chance.randint(0, size), query)
                best = index.rank(Query.parse(" ".join(added)), 100).best
                assert f"{number}.md" in [match.path for match in best], added


def test_nor_do_they_lose_any_page_of_a_query_cut_at_random_from_the_pages():
    chance = random.Random(0)
    pages = [*FINDS.values(), *PAGES]
    with indexed(*pages) as index:

        def paths(text):
            return {match.path for match in index.rank(Query.parse(text), 100).best}

        def says_little(word):
            return (len(word) < 2 and not is_syllable(word)) or stop_words([word])

        def cut():
            page = chance.choice(pages)
            start = chance.randrange(len(page) - 1)
            return page[start : start + chance.randint(2, 12)].strip()

        for _ in range(300):
            query = cut()
            # A page that only a letter or a stop word finds is not one that the words are added to find.
            if not (asked := words(fold(query))) or any(map(says_little, asked)):
                continue
            added = [chance.choice([cut(), chance.choice(ADDED), "->"]) for _ in range(chance.randint(1, 8))]
            added.insert(chance.randint(0, len(added)), query)
            assert paths(query) <= paths(" ".join(added)), (query, added)


@pytest.mark.parametrize(
    ("query", "page"),
    [
        ("will template", "Make a will."),
        ("Where is Will today?", "Ask Will."),
        ("mit license", "It is MIT."),
        ("猫狗", "不能养猫"),
        ('27" monitor or 24"', "A monitor."),
    ],
)
def test_nor_does_one_word_that_changes_how_the_query_is_read(query, page):
    assert found(query, page, "Hay.", "Straw.") == [page]


def test_a_stop_word_that_most_pages_have_finds_none_beside_another_word():
    assert found("the zebra", "The hay.", "The straw.", "The grass.") == []


def test_nor_are_pages_lost_where_hundreds_have_the_word_inside_another():
    with indexed(*["Call stopListening."] * 250, "A zebra.") as index:
        assert index.rank(Query.parse("listen zebra"), 1).total == 251


@pytest.mark.parametrize(
    ("word", "page", "around"),
    [
        ("猫", "养猫", "我想知道能不能带来公司"),
        ("ลาพัก", "สิทธิ์ลาพักร้อน", "อยากทราบเรื่อง"),
        ("VPN", "OpenVPN", "请问怎么用"),
    ],
)
def test_nor_do_words_added_without_spaces(word, page, around):
    with indexed(page) as index:
        for before in range(len(around)):
            for after in (1, 2, 3, 7):
                assert index.rank(Query.parse(around[:before] + word + around[-after:]), 1).total == 1


def test_nor_do_a_thousand_words_or_many_other_pages():
    with indexed("Call stopListening.", "It runs.", *["Common hay.", "Straw."] * 150) as index:
        padding = " ".join(f"w{n}" for n in range(1_000))
        for query, page in (("common listen", "0.md"), (f"common {padding} running", "1.md")):
            assert index.rank(Query.parse(query), 1).best[0].path == page


def test_a_hidden_page_changes_nothing_that_is_found():
    with indexed("养猫", "Eine Rechnung.", "买猫粮 Rechnungen") as index:
        for query, page in (("买猫粮", "0.md"), ("Rechnungen", "1.md")):
            assert [match.path for match in index.rank(Query.parse(query), 5, ["2.md"]).best] == [page]
