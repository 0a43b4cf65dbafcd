-- wrk ... -- FILE: sends the file's requests in turn, and counts the answers that are wrong.
-- The file holds each request and then the text that its answer must have, each ended by a zero byte.
-- A request's id is its place in the file, from 1.

local threads = {}
local requests, expected = {}, {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  for text, answer in io.open(args[1], "rb"):read("*a"):gmatch("(%Z+)%z(%Z+)%z") do
    table.insert(requests, text)
    table.insert(expected, answer)
  end
  -- wrk asks for one request that it only inspects.
  sent, wrong = -1, 0
end

function request()
  sent = sent + 1
  return requests[(sent - 1) % #requests + 1]
end

function response(status, headers, body)
  local answer = status == 200 and expected[tonumber(body:match('"id": ?(%d+)'))]
  if not answer or not body:find(answer, 1, true) then
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local errors, thread = summary.errors, threads[1]
  print(string.format(
    '{"sent": %d, "answered": %d, "wrong": %d, "lost": %d, "microseconds": %d, "p50": %d, "p99": %d}',
    thread:get("sent"), summary.requests, thread:get("wrong"),
    errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration, latency:percentile(50), latency:percentile(99)))
end
