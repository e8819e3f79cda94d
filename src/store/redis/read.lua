-- Answers one query, and also returns the epochs of the locks that the caller names. session.rs
-- explains epochs and the gate.

local GATE_MS = 2000
local gate, held = root .. 'gatekeeper', root .. 'held'

-- A retried transaction passes an owner id. Such a transaction takes the gate, and holds the rows and locks that
-- it reads until it ends.
local owner, locks = take(), take_table()
if owner ~= '' then
  local keeper = redis.call('GET', gate)
  if keeper and keeper ~= owner then
    return { 'busy' }
  elseif not keeper then
    redis.call('UNLINK', held)
  end
  redis.call('SET', gate, owner, 'PX', GATE_MS)
end

local function hold(names)
  if owner ~= '' then
    call_with('SADD', held, names)
    redis.call('PEXPIRE', held, GATE_MS)
  end
end

local function append(all, items)
  for _, item in ipairs(items) do
    all[#all + 1] = item
  end
end

-- Reads a range of an index. Redis applies a LIMIT offset by walking past the members, so an offset is
-- converted to a rank instead.
local function take_range()
  local key, low, high, is_reversed, skip, limit = take(), take(), take(), take() == '1', take_number(), take_number()
  if skip == 0 and is_reversed then
    return redis.call('ZREVRANGEBYLEX', key, '(' .. high, '(' .. low, 'LIMIT', 0, limit)
  elseif skip == 0 then
    return redis.call('ZRANGEBYLEX', key, '(' .. low, '(' .. high, 'LIMIT', 0, limit)
  end
  local count = math.min(limit, redis.call('ZLEXCOUNT', key, '(' .. low, '(' .. high) - skip)
  if count <= 0 then
    return {}
  elseif is_reversed then
    local first = redis.call('ZLEXCOUNT', key, '[' .. high, '+') + skip
    return redis.call('ZREVRANGE', key, first, first + count - 1)
  end
  local first = redis.call('ZLEXCOUNT', key, '-', '[' .. low) + skip
  return redis.call('ZRANGE', key, first, first + count - 1)
end

local answers = {}

function answers.commands()
  local replies = {}
  for nth = 1, take_number() do
    replies[nth] = redis.call(unpack(ARGV, take_list()))
  end
  return replies
end

-- Returns the first member for each distinct prefix, where the prefix is the text before the first separator.
function answers.firsts()
  local key, after, limit, firsts = take(), take(), take_number(), {}
  for nth = 1, limit do
    -- A space sorts just after the separator, so this skips the remaining members with the previous prefix.
    firsts[nth] = redis.call('ZRANGEBYLEX', key, '[' .. after .. ' ', '+', 'LIMIT', 0, 1)[1]
    if not firsts[nth] then
      break
    end
    after = string.match(firsts[nth], '^[^\31]*')
  end
  return firsts
end

-- Finds jobs by index ranges, by looking up fields in hashes, or by their seqs. Returns the members that were found,
-- and the requested parts of each job.
function answers.rows()
  local is_held, members, seqs = take() == '1', {}, {}
  for _ = 1, take_number() do
    append(members, take_range())
  end
  local hashes, fields = take_table(), take_table()
  for _, field in ipairs(fields) do
    local found = #hashes == 0 and field
    for nth = 1, #hashes, 2 do
      found = found or redis.call('HGET', hashes[nth], hashes[nth + 1] .. field)
    end
    members[#members + 1] = found or nil
  end
  for nth, member in ipairs(members) do
    seqs[nth] = string.sub(member, -14)
  end
  hold(is_held and seqs or {})
  local parts = take_table()
  return { members, #parts > 0 and read_parts(seqs, parts) or {} }
end

hold(locks)
return { 'done', call_with('HMGET', root .. 'epochs', locks), answers[take()]() }
