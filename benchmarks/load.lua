-- wrk ... -- BODY EXPECTED: posts BODY, and counts the answers that lack EXPECTED.

local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  wrk.method, wrk.body, expected = "POST", args[1], args[2]
  wrong = 0
end

function response(status, headers, body)
  if status ~= 200 or not body:find(expected, 1, true) then
    wrong = wrong + 1
  end
end

function done(summary)
  local total_wrong = 0
  for _, thread in ipairs(threads) do
    total_wrong = total_wrong + thread:get("wrong")
  end
  local errors = summary.errors
  local lost = errors.connect + errors.read + errors.write + errors.timeout
  print(string.format('{"calls": %d, "microseconds": %d, "wrong": %d, "lost": %d}',
    summary.requests, summary.duration, total_wrong, lost))
end
