-- A queue's event log is a sorted set of batches, each scored by the number of its last event. A member starts with
-- that number too, so that two batches with the same lines stay apart.

local function append_events(queue, kept, size, lines)
  local newest = string.format('%d', redis.call('HINCRBY', queue .. 'events:newest', '', size))
  redis.call('ZADD', queue .. 'events', newest, newest .. '\n' .. lines)
  redis.call('ZREMRANGEBYSCORE', queue .. 'events', '-inf', string.format('(%d', newest - kept))
end
