"""What the store works out when it is written must follow every later change."""

import random
from dataclasses import replace

from regleta_personnel.adapters.local import StaffInMemory
from regleta_personnel.domain.counting import Roll, group_counts, on_day
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.organisation import Branch, Chart
from regleta_personnel.domain.timeline import View
from tests.plugins.personnel.test_counting import TODAY, either_store, save  # noqa: F401


async def test_the_chart_follows_cycles_and_unknown_managers_as_they_come_and_go(either_store):  # noqa: F811
    rng, ids, staff = random.Random(1), "123456", {}
    for _ in range(25):
        person = Employee(rng.choice(ids), manager_id=rng.choice([None, *ids]))
        staff[person.id] = person
        save(either_store, TODAY, person)
        branch = Branch(None, 20, hidden=frozenset(rng.sample(ids, rng.randrange(2))))
        found, expected = [
            Chart(await each.reporting_lines(TODAY, branch), with_inactive=False)
            for each in (either_store, StaffInMemory(list(staff.values())))
        ]
        assert (sorted(found.reports(None)), found.cycles) == (
            sorted(expected.reports(None)),
            expected.cycles,
        )


async def test_the_roll_is_what_the_records_say_of_today(either_store):  # noqa: F811
    rng, days = random.Random(2), [None, *(TODAY.replace(year=TODAY.year + n) for n in (-4, 0, 4))]
    people = [
        replace(
            Employee(str(number), department=rng.choice([None, "Sales", "sáles", "Legal"])),
            hired_on=rng.choice(days),
            left_on=rng.choice(days),
            stated_status=rng.choice([None, None, "active", "inactive"]),
        )
        for number in range(200)
    ]
    save(either_store, TODAY, *people)
    for hidden in (), [person.id for person in people[::3]]:
        roll = await either_store.roll(TODAY, hidden)
        records = [each for each in await either_store.records(View(TODAY)) if each.id not in hidden]
        assert roll.departments == group_counts(on_day(records, TODAY), "department")
        assert roll == Roll.of(people, TODAY, hidden)
