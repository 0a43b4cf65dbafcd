"""One keep-alive connection to one replica, which all the agents take turns to use."""

import itertools
import random
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from http.client import HTTPConnection, HTTPException

from benchmarks.servers import LOOPBACK
from benchmarks.soak.answers import Ending, judge, rest_of
from benchmarks.soak.config import SERVERS
from benchmarks.soak.history import History
from benchmarks.soak.requests import Kind, Request, any_request

_LONGEST_PAUSE = 0.2
_TIMEOUT = 45


@dataclass(frozen=True, slots=True)
class Exchange:
    request: Request
    ending: Ending
    # What came back, if it should not have.
    evidence: str = ""


@dataclass(frozen=True)
class Caller:
    number: int
    replica: int
    ports: Sequence[int]
    keys: Mapping[str, str]
    history: History

    def keep_calling(self, stop: threading.Event) -> list[Exchange]:
        chance, numbers = random.Random(self.number), itertools.count()
        exchanges: list[Exchange] = []
        other = replace(self, replica=1 - self.replica)
        with self._connection() as connection:
            while not stop.wait(chance.uniform(0, _LONGEST_PAUSE)):
                request = any_request(chance, self.number, next(numbers), self.history.resting)
                ending, evidence = self._ask(connection, request, chance)
                exchanges.append(_exchange(request, ending, evidence))
                if request.kind is Kind.LONG and ending is Ending.OK and not other._is_away():
                    with other._connection() as second:
                        rest = rest_of(request, evidence)
                        exchanges.append(_exchange(rest, *other._ask(second, rest, chance)))
                if ending in (Ending.REPLICA_AWAY, Ending.CUT_OFF):
                    connection.close()
                    self._wait_until_ready(stop)
        return exchanges

    def _connection(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection(LOOPBACK, self.ports[self.replica], timeout=_TIMEOUT))

    def _ask(self, connection: HTTPConnection, request: Request, chance: random.Random) -> tuple[Ending, str]:
        sent, oldest_edition = time.monotonic(), self.history.settled_edition
        response = None
        try:
            connection.request("POST", *request.on_the_wire(self.keys[request.agent.name]))
            if request.kind is Kind.HANG_UP:
                time.sleep(chance.uniform(0, 0.1))
                connection.close()
                return Ending.HUNG_UP, ""
            response = connection.getresponse()
            body = response.read().decode()
        except (OSError, HTTPException) as error:
            connection.close()
            if self.history.crashed(self.replica, sent) and not isinstance(error, TimeoutError):
                return Ending.CUT_OFF, repr(error)
            # A replica that stops may turn a request away, but must finish an answer that it has begun.
            if response is None and isinstance(error, ConnectionError):
                return self._unless_unexplained(Ending.REPLICA_AWAY, None, sent), repr(error)
            return Ending.UNEXPLAINED, repr(error)
        evidence = body if response.status == 200 else f"{response.status} {body}"
        ending = judge(request, body, range(oldest_edition, self.history.newest_edition + 1))
        if response.status == 503 and ending is not Ending.BEHIND:
            return self._unless_unexplained(Ending.REPLICA_AWAY, None, sent), evidence
        if ending is Ending.MOUNT_AWAY:
            ending = self._unless_unexplained(ending, SERVERS[request.mount], sent)
        return ending, evidence

    def _unless_unexplained(self, ending: Ending, mount: str | None, sent: float) -> Ending:
        return ending if self.history.was_away(self.replica, mount, sent) else Ending.UNEXPLAINED

    def _wait_until_ready(self, stop: threading.Event) -> None:
        """As a load balancer would, which watches /ready."""
        while self._is_away() and not stop.wait(0.1):
            pass

    def _is_away(self) -> bool:
        return self.history.was_away(self.replica, None, time.monotonic())


def _exchange(request: Request, ending: Ending, evidence: str) -> Exchange:
    return Exchange(request, ending, evidence[:400] if ending in (Ending.WRONG, Ending.UNEXPLAINED) else "")
