"""What is due and when, on a clock that the test turns."""

import random
import re
from collections import Counter

from regleta.features.webhook.messages import Composer, Notice, as_text
from regleta.features.webhook.outbox import ATTEMPTS, LEASE, Outbox

COMPOSER = Composer(None, str)
FAILED = Notice("mount_failed", "crm")
START = 10**9


def posted(outbox, notices, second, starting=()):
    present, messages = {it.key: it for it in notices}, []
    outbox.remember(present, starting, START + second)
    while message := outbox.claim(present, COMPOSER, START + second):
        messages.append(message)
        outbox.settle(message, None)
    return messages


def test_a_flapping_mount_is_told_once_and_again_after_it_was_well():
    outbox = Outbox()
    assert sum(len(posted(outbox, [FAILED] * (it % 50 == 0), it)) for it in range(3600)) == 1
    assert posted(outbox, [], 90_000, starting=[FAILED.key]) == posted(outbox, [FAILED], 90_001) == []
    posted(outbox, [], 90_400)
    assert outbox.told == {}
    assert len(posted(outbox, [FAILED], 90_401)) == 1


def test_a_flood_is_summed_up_and_hides_no_other_event():
    outbox, waiting, messages = Outbox(), [], []
    for second in range(0, 300, 2):
        waiting.append(Notice("approval_pending", "till", str(second), "pay", "bot"))
        messages += posted(outbox, waiting + [FAILED] * (second == 100), second)
    messages += posted(outbox, waiting, 360)
    assert Counter(it["event"] for it in messages) == {"approval_pending": 26, "mount_failed": 1}
    assert sum(it.get("count", 1) for it in messages) == len(waiting) + 1


def test_the_message_of_a_sender_that_died_is_taken_over_a_few_times():
    outbox = Outbox()
    message = outbox.claim({FAILED.key: FAILED}, COMPOSER, START)
    assert outbox.claim({}, COMPOSER, START + LEASE - 1) is None
    taken = [outbox.claim({}, COMPOSER, START + LEASE * turn) for turn in range(1, ATTEMPTS + 1)]
    assert taken == [message] * (ATTEMPTS - 1) + [None]


def test_no_name_can_mention_link_or_format():
    pieces = [*"`*_~<>&|\n\r\u202e@#", "<!here>", "@everyone", "https://a.example", "www.a.example", "[a](b)"]
    chance = random.Random(1)
    for _ in range(300):
        text = as_text("".join(chance.choices(pieces, k=6)))
        assert re.fullmatch(r"`[^`<>\n\r\u202e]+`", text)
        assert not re.search(r"[@#.]\w|://|&(?!amp;|lt;|gt;)", text)
