-- Replaces a batch of an event log, if the batch is still as the caller read it.

local batches, last, old, new = take(), take(), take(), take()
if redis.call('ZREM', batches, last .. '\n' .. old) == 0 then
  return 0
end
return redis.call('ZADD', batches, last, last .. '\n' .. new)
