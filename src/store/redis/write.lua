-- Checks that the values that the caller read have not changed, and then runs the caller's commands. Redis cannot roll
-- a script back, so nothing is written until the last check has passed.

local owner = take()
local keeper

local function is_any_held(names)
  if keeper == nil and #names > 0 then
    keeper = redis.call('GET', root .. 'gatekeeper')
  end
  if keeper and keeper ~= owner then
    for _, is_held in ipairs(call_with('SMISMEMBER', root .. 'held', names)) do
      if is_held == 1 then
        return true
      end
    end
  end
  return false
end

local locks = take_table()
if is_any_held(locks) then
  return { 'busy' }
end

-- Each check compares a hash field's value, up to the first separator, with the expected text. A missing field
-- counts as an empty string.
local differences, checks = {}, 0
for _ = 1, take_number() do
  local key, fields = take(), take_table()
  if string.sub(key, 1, #BUCKET) == BUCKET and is_any_held(fields) then
    return { 'busy' }
  end
  for _, value in ipairs(redis.call('HMGET', key, unpack(fields))) do
    if string.match(value or '', '^[^\31]*') ~= take() then
      differences[#differences + 1] = { checks, value }
    end
    checks = checks + 1
  end
end
if #differences > 0 then
  return { 'differs', differences }
end

for _, lock in ipairs(locks) do
  redis.call('HINCRBY', root .. 'epochs', lock, 1)
end
for _ = 1, take_number() do
  redis.call(unpack(ARGV, take_list()))
end

-- Assign seqs to the new jobs. The counter never lags the clock (in microseconds) by more than 10 ms, so a server that
-- has lost its last writes does not hand out the same seq twice.
local count, now, first, seqs = take(), take(), 0, {}
if count ~= '0' then
  first = redis.call('HINCRBY', root .. 'store', 'next', count) - count
  if first < now - 10000 then
    first = tonumber(now)
    redis.call('HSET', root .. 'store', 'next', string.format('%.0f', first + count))
  end
  for nth = 1, tonumber(count) do
    seqs[nth] = string.format('%014x', first + nth - 1)
  end
end

-- Each new job is three arguments: its row, its data, and its children's ids (empty if the job has no children).
each_bucket(seqs, function(bucket, from, to)
  local items, length = {}, 0
  for nth = from, to do
    local seq, children = seqs[nth], ARGV[at + 3]
    items[length + 1], items[length + 2], items[length + 3], items[length + 4] = seq, ARGV[at + 1], seq .. 'd', ARGV[at + 2]
    at, length = at + 3, length + 4
    if children ~= '' then
      items[length + 1], items[length + 2], length = seq .. 'c', children, length + 2
    end
  end
  redis.call('HSET', bucket, unpack(items))
end)

-- Index the new jobs. Each item is a text and the ordinal of a new job. For a hash, the text is the field and the job's
-- seq is the value. For a sorted set, the member is the text followed by the seq.
for _ = 1, take_number() do
  local role, key, items = take(), take(), {}
  local from, to = take_list()
  for nth = from, to, 2 do
    local text, seq, slot = ARGV[nth], seqs[tonumber(ARGV[nth + 1])], nth - from + 1
    if role == 'value' then
      items[slot], items[slot + 1] = text, seq
    else
      items[slot], items[slot + 1] = '0', text .. seq
    end
  end
  redis.call(role == 'value' and 'HSET' or 'ZADD', key, unpack(items))
end

for _ = 1, take_number() do
  redis.call('HSET', root .. 'entries:' .. seqs[take_number()], take(), take())
end
for _ = 1, take_number() do
  append_events(take(), take_number(), take(), take())
end

if owner ~= '' and redis.call('GET', root .. 'gatekeeper') == owner then
  redis.call('UNLINK', root .. 'gatekeeper', root .. 'held')
end
return { 'done', first, at < #ARGV and claim(is_any_held) }
