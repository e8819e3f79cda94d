-- Checks that the values that the caller read have not changed, and then runs the caller's commands. Redis cannot roll
-- a script back, so nothing is written until the last check has passed.

local owner = take()
local keeper

-- Whether the transaction that has the gate holds one of the rows or locks in `names`, from `from` to `to`.
local function is_any_held(names, from, to)
  if keeper == nil and from <= to then
    keeper = redis.call('GET', root .. 'gatekeeper')
  end
  if keeper and keeper ~= owner and from <= to then
    for _, is_held in ipairs(redis.call('SMISMEMBER', root .. 'held', unpack(names, from, to))) do
      if is_held == 1 then
        return true
      end
    end
  end
  return false
end

local first_lock, last_lock = take_list()
if is_any_held(ARGV, first_lock, last_lock) then
  return { 'busy' }
end

-- Each check compares a hash field's value, up to the first separator, with the expected text. A missing field
-- counts as an empty string.
local find, byte = string.find, string.byte
local differences, checks = nil, 0
for _ = 1, take_number() do
  local key, from, to = take(), take_list()
  if find(key, BUCKET, 1, true) == 1 and is_any_held(ARGV, from, to) then
    return { 'busy' }
  end
  local values = redis.call('HMGET', key, unpack(ARGV, from, to))
  for nth = 1, #values do
    local value, expected = values[nth] or '', ARGV[to + nth]
    if value ~= expected and not (byte(value, #expected + 1) == 31 and find(value, expected, 1, true) == 1) then
      differences = differences or {}
      differences[#differences + 1] = { checks, values[nth] }
    end
    checks = checks + 1
  end
  at = to + #values
end
if differences then
  return { 'differs', differences }
end

for nth = first_lock, last_lock do
  redis.call('HINCRBY', root .. 'epochs', ARGV[nth], 1)
end
for _ = 1, take_number() do
  redis.call(unpack(ARGV, take_list()))
end

local count, first = take(), 0
if count ~= '0' then
  -- Assign seqs to the new jobs. The counter never lags the clock (in microseconds) by more than 10 ms, so a server that
  -- has lost its last writes does not hand out the same seq twice.
  local now, seqs = take_number(), {}
  first = redis.call('HINCRBY', root .. 'store', 'next', count) - count
  count = count + 0
  if first < now - 10000 then
    first = now
    redis.call('HSET', root .. 'store', 'next', string.format('%.0f', first + count))
  end

  -- Each new job is two arguments: its row and its data.
  local done, items, sub = 0, {}, string.sub
  while done < count do
    local digit = (first + done) % 16
    local start, size = string.format('%013x', (first + done - digit) / 16), math.min(16 - digit, count - done)
    for nth = 1, size do
      local seq = start .. sub('0123456789abcdef', digit + nth, digit + nth)
      seqs[done + nth] = seq
      items[4 * nth - 3], items[4 * nth - 2], items[4 * nth - 1], items[4 * nth] = seq, ARGV[at + 1], seq .. 'd', ARGV[at + 2]
      at = at + 2
    end
    redis.call('HSET', BUCKET .. start, unpack(items, 1, 4 * size))
    done = done + size
  end

  -- Index the new jobs. An index's items come in runs of consecutive jobs, each with the ordinal of its first job. For a hash,
  -- an item is the field, and the job's seq is the value. For a sorted set, the member is the item followed by the seq.
  for _ = 1, take_number() do
    local verb, key, length = take(), take(), 0
    for _ = 1, take_number() do
      local ordinal, from, to = take_number(), take_list()
      for nth = from, to do
        local seq = seqs[ordinal + nth - from]
        if verb == 'HSET' then
          items[length + 1], items[length + 2] = ARGV[nth], seq
        else
          items[length + 1], items[length + 2] = '0', ARGV[nth] .. seq
        end
        length = length + 2
      end
    end
    redis.call(verb, key, unpack(items, 1, length))
  end

  -- The ids of a new parent's children, and a new job's first entries.
  for _ = 1, take_number() do
    local seq, field = seqs[take_number()], take()
    if field == '' then
      redis.call('HSET', BUCKET .. sub(seq, 1, 13), seq .. 'c', take())
    else
      redis.call('HSET', root .. 'entries:' .. seq, field, take())
    end
  end
end

for _ = 1, take_number() do
  append_events(take(), take_number(), take(), take())
end

if owner ~= '' and redis.call('GET', root .. 'gatekeeper') == owner then
  redis.call('UNLINK', root .. 'gatekeeper', root .. 'held')
end
