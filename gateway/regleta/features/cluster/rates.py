"""Each agent's moving window, kept in Redis. The calls that arrive during one round trip share the next."""

import asyncio
from itertools import islice

from regleta.features.cluster.pubsub import PubSub, RedisUnavailable
from regleta.settings.tables import Rate
from regleta.tasks import background

_AGENTS_PER_TRIP = 200

# The same window as in features/rates: a list of about 100 slots at most. A slot holds the times of its
# first and last call, in microseconds, and the agent's running total before and after it.
# It is sent whole each time, so a Redis that has restarted needs nothing loaded.
_SPEND = """
local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]

local function slot(key, index)
  local packed = redis.call('LINDEX', key, index)
  if not packed then return nil end
  local first, last, before, after = struct.unpack('<dddd', packed)
  return {first = first, last = last, before = before, after = after}
end

local function spend(key, limit, span, wanted)
  local oldest = slot(key, 0)
  while oldest and oldest.last <= now - span do
    redis.call('LPOP', key)
    oldest = slot(key, 0)
  end
  local newest = slot(key, -1)
  local total = newest and newest.after or 0
  local granted = math.max(0, math.min(wanted, limit - (total - (oldest and oldest.before or 0))))
  if granted > 0 then
    if newest and now - newest.first < span / 100 then
      local last = math.max(newest.last, now)
      redis.call('LSET', key, -1, struct.pack('<dddd', newest.first, last, newest.before, total + granted))
    else
      redis.call('RPUSH', key, struct.pack('<dddd', now, now, total, total + granted))
    end
    redis.call('PEXPIRE', key, span / 1000 + 1)
  end
  if granted == wanted then return {granted, 0} end
  local index = 0
  while total + granted - slot(key, index).after >= limit do index = index + 1 end
  return {granted, math.min(slot(key, index).last - now, 0) + span}
end

local verdicts = {}
for i, key in ipairs(KEYS) do
  verdicts[i] = spend(key, tonumber(ARGV[3 * i - 2]), ARGV[3 * i - 1] * 1e6, tonumber(ARGV[3 * i]))
end
return verdicts
"""

_Waiting = dict[tuple[str, Rate], list[asyncio.Future[float | None]]]


class SharedRates:
    def __init__(self, pubsub: PubSub) -> None:
        self._pubsub = pubsub
        self._waiting: _Waiting = {}
        self._asking: asyncio.Task[None] | None = None

    def spend(self, agent: str, rate: Rate) -> asyncio.Future[float | None]:
        """0 if the call is counted, or else the seconds until one fits. None if Redis cannot say."""
        verdict: asyncio.Future[float | None] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault((agent, rate), []).append(verdict)
        if self._asking is None or self._asking.done():
            self._asking = background(self._ask())
        return verdict

    async def _ask(self) -> None:
        while self._waiting:
            trip = {whose: self._waiting.pop(whose) for whose in [*islice(self._waiting, _AGENTS_PER_TRIP)]}
            for calls, (granted, wait) in zip(trip.values(), await self._verdicts(trip), strict=True):
                for index, call in enumerate(calls):
                    if not call.done():
                        call.set_result(0 if index < granted else wait)

    async def _verdicts(self, trip: _Waiting) -> list[tuple[int, float | None]]:
        keys = [self._pubsub.name("rate", agent) for agent, _ in trip]
        numbers = [n for (_, rate), calls in trip.items() for n in (rate.calls, rate.seconds, len(calls))]
        try:
            verdicts = await self._pubsub.run("EVAL", _SPEND, len(keys), *keys, *numbers)
        except RedisUnavailable:
            return [(0, None)] * len(trip)
        return [(granted, microseconds / 1e6) for granted, microseconds in verdicts]
