"""A large fictional staff, as a CSV export, and the searches that are made in it."""

import csv
import random
import re
import string
from datetime import date, timedelta
from itertools import accumulate, product
from pathlib import Path
from typing import Any

from regleta_personnel.domain.search import words

SEARCHES = 60


def _listed(text: str) -> list[str]:
    return re.split(r",\s+", text)


_GIVEN = _listed("""María, José, James, Wei, Ana, Mohammed, David, Mary, Juan, Priya, Michael, Sofía, Daniel,
    Fatima, John, Laura, Carlos, Yuki, Sarah, Luis, Emma, Ahmed, Lucía, Robert, Olga, Javier, Chloé, Thomas,
    Aisha, Łukasz, Elena, Raúl, Ingrid, Kwame, Begoña, Søren, Nuria, Hiroshi, Zoë, Víctor, Ximena, Úrsula""")
_FAMILY = _listed("""García, Smith, Wang, Rodríguez, Kumar, Martínez, Johnson, López, Nguyen, González,
    Müller, Hernández, Kim, Pérez, Williams, Silva, Sánchez, Brown, Ivanov, O'Brien, Rossi, Ibáñez,
    de la Cruz, Sato""")
_SYLLABLES = _listed("""a, al, an, ba, ber, ca, chi, da, do, el, es, fa, fer, ga, gu, ha, i, jo, ka, ko, la,
    li, lo, ma, mi, mo, na, ne, ño, o, pa, qui, ra, ri, ro, sa, son, ta, to, u, va, wi, ya, za""")
_DEPARTMENTS = _listed("""Sales, Operations, Engineering, Customer Support, Manufacturing, Logistics, Finance,
    Marketing, Human Resources, Quality, Research, Purchasing, Legal, Dirección""")
_LEVELS = ["", "Senior ", "Junior ", "Lead ", "Principal "]
_JOBS = _listed("""Engineer, Sales Representative, Analyst, Technician, Manager, Support Specialist, Operator,
    Accountant, Designer, Buyer, Recruiter, Scientist, Director""")
_LOCATIONS = _listed("""Madrid, Mexico City, New York, São Paulo, Bengaluru, London, Bogotá, Kraków, Tokyo,
    San Francisco, Lagos, Remote""")
_COMMON_WORDS = _listed(
    "sales, engineer, senior, madrid, manager, senior engineer, sales madrid, example, 555"
)
_SORTS = ["name", "-name", "hired_on", "-hired_on", "left_on", "-salary"]
_FIRST_HIRE = date(1995, 1, 1)
_DAYS_OF_HIRING = 11_000


class _Vocabulary:
    """The second word is half as common as the first, the third a third, and so on."""

    def __init__(self, rng: random.Random, common: list[str], rare: int = 0) -> None:
        invented = ["".join(parts).title() for parts in product(_SYLLABLES, repeat=3)] if rare else []
        self._rng, self._words = rng, common + rng.sample(invented, rare)
        self._weights = list(accumulate(1 / rank for rank in range(1, len(self._words) + 1)))

    def draw(self) -> str:
        return self._rng.choices(self._words, cum_weights=self._weights)[0]


class LargeStaff:
    def __init__(self, size: int) -> None:
        self._rng = rng = random.Random(0)
        self._given, self._family = _Vocabulary(rng, _GIVEN, 5_000), _Vocabulary(rng, _FAMILY, 60_000)
        self._departments, self._levels, self._jobs, self._locations = (
            _Vocabulary(rng, common) for common in (_DEPARTMENTS, _LEVELS, _JOBS, _LOCATIONS)
        )
        self.rows = [self._row(number) for number in range(1, size + 1)]

    def write(self, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(self.rows[0]))
            writer.writeheader()
            writer.writerows(self.rows)

    def write_changes(self, path: Path) -> None:
        """A later export of some people's new departments and salaries, which gives the store a history."""
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["Employee ID", "Department", "Salary"])
            for row in self._rng.sample(self.rows, len(self.rows) // 5):
                row["Department"], row["Salary"] = self._departments.draw(), str(int(row["Salary"]) + 1_000)
                writer.writerow([row["Employee ID"], row["Department"], row["Salary"]])

    def write_desks(self, path: Path) -> None:
        """A column more for everyone, and so a change to each of them."""
        lines = (f"{row['Employee ID']},D{number % 500}\n" for number, row in enumerate(self.rows))
        path.write_text("Employee ID,Desk\n" + "".join(lines), encoding="utf-8")

    def searches(self) -> dict[str, list[dict[str, Any]]]:
        """The tool's arguments, by kind of search. Each finds somebody."""
        rng = self._rng
        people = rng.sample([row for row in self.rows if not row["Termination date"]], SEARCHES)
        return {
            "A full name": [{"query": person["Full name"]} for person in people],
            "One word of a name": [{"query": rng.choice(person["Full name"].split())} for person in people],
            "A name with a typo": [{"query": self._mistyped(person["Full name"])} for person in people],
            "Common words": [{"query": query} for query in _COMMON_WORDS * 6],
            "One letter": [{"query": letter} for letter in string.ascii_lowercase * 2],
            "Filters": [self._filters(person) for person in people],
            "A phone number": [{"query": self._dialled(person["Phone"])} for person in people],
            "Leavers of a month, anniversaries": [
                self._dates(month) for month in range(1, 13) for _ in range(5)
            ],
            "No query": [{}, {"status": "all"}, {"status": "inactive"}] * 18,
            "No query, sorted": [{"sort": sort} for sort in _SORTS * 9],
        }

    def _row(self, number: int) -> dict[str, str]:
        rng = self._rng
        given, family = self._given.draw(), [self._family.draw() for _ in range(rng.choice((1, 1, 2)))]
        hired = _FIRST_HIRE + timedelta(rng.randrange(_DAYS_OF_HIRING))
        left = hired + timedelta(rng.randrange(1, 400)) if rng.random() < 0.15 else ""
        return {
            "Employee ID": f"{number:06}",
            "Full name": " ".join([given, *family]),
            "Email": f"{words(given)[0][0]}{''.join(words(family[0]))}@example.com",
            "Phone": f"+1 555 {rng.randrange(1000):03} {rng.randrange(10_000):04}",
            "Job title": self._levels.draw() + self._jobs.draw(),
            "Department": self._departments.draw(),
            "Manager ID": f"{(number + 6) // 8:06}" if number > 1 else "",
            "Location": self._locations.draw(),
            "Hire date": str(hired),
            "Termination date": str(left),
            "Birth date": str(hired - timedelta(rng.randrange(7_000, 16_000))),
            "Salary": str(rng.randrange(20_000, 150_000)),
            "Currency": rng.choice(("EUR", "EUR", "USD", "GBP")),
            "Contract": rng.choice(("Permanent", "Permanent", "Temporary")),
        }

    def _dialled(self, phone: str) -> str:
        _, area, exchange, line = phone.split()
        return self._rng.choice([phone, area + exchange + line, f"({area}) {exchange}-{line}"])

    def _dates(self, month: int) -> dict[str, Any]:
        start = f"{self._rng.randrange(2000, 2024)}-{month:02}"
        leavers = {"left_from": f"{start}-01", "left_to": f"{start}-28", "fields": ["name", "left_on"]}
        return self._rng.choice([leavers, {"hired_month": month}])

    def _mistyped(self, name: str) -> str:
        """Two neighbouring letters of its longest word change places."""
        *others, longest = sorted(words(name), key=len)
        at = self._rng.randrange(len(longest) - 1)
        return " ".join([*others, longest[:at] + longest[at + 1] + longest[at] + longest[at + 2 :]])

    def _filters(self, person: dict[str, str]) -> dict[str, str]:
        filters = {
            "department": person["Department"],
            "title": person["Job title"],
            "location": person["Location"],
            "manager_id": person["Manager ID"],
            "hired_from": f"{person['Hire date'][:4]}-01-01",
            "hired_to": f"{person['Hire date'][:4]}-12-31",
        }
        return dict(self._rng.sample(list(filters.items()), self._rng.randint(1, 3)))
