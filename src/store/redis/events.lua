-- A queue's event log is a sorted set of batches, each scored by the number of its last event. A member starts with
-- that number too, so that two batches with the same lines stay apart.

local function append_events(queue, kept, size, lines)
  local newest = string.format('%d', redis.call('HINCRBY', queue .. 'events:newest', '', size))
  redis.call('ZADD', queue .. 'events', newest, newest .. '\n' .. lines)
  redis.call('ZREMRANGEBYSCORE', queue .. 'events', '-inf', string.format('(%d', newest - kept))
end

-- The line of a claimed row (see job/event.rs). `rest` is the row from its due time on.
local function leased_line(rest, now)
  local name, id, after_id = string.match(rest, '^\31%x*\31%x+\31([^\31]*)\31[^\31]*\31([^\31]*)()')
  local retries = string.match(rest, '\31{[^\31]-"retries":(%d+)[^\31]*\31[^\31]*$', after_id)
  return 'leased\tactive\t' .. now .. '\t' .. (retries or '0') .. '\t' .. (id or '') .. '\t' .. (name or '')
end
