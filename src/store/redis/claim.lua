-- Follows write.lua. Moves rows from the front of a queue's ready lane to its active lane. The script raises each row's
-- version and token, and records the holder, the lease expiry and the time of the claim. Rust applies the claim's other
-- effects when it decodes the row.

local READY, GROUPED, ACTIVE, READY_BY_NAME = 'lane:0', 'lane:1', 'lane:3', 'names:0'
local NO_TIER = '00000000'
-- A claim looks past at most this many rows that it may not take, such as expired or paused jobs. Any jobs further back
-- wait until those rows have been expired or parked.
local MOST_PASSED_OVER = 250
-- The start of a row that has not changed since it was added, and has no due time. Most rows are such, and need no parsing.
local UNCHANGED, UNCHANGED_REST, UNCHANGED_NAME = '0 \0310\31\31\31\31', 7, 26

local queue, limit, now, worker, lease = take(), take_number(), take(), take(), take()
local is_by_name, events_kept, uses_index, names = take() == '1', take_number(), take() == '1', take_table()
-- Whether the claim may take a job of some name. A name that is not listed gives `other_names`.
local may_take, other_names = {}, #names == 0 or nil
for _, name in ipairs(names) do
  may_take[name] = true
end
for nth = take_list(), at do
  may_take[ARGV[nth]] = false
end
local needs_names = is_by_name or next(may_take)

if redis.call('EXISTS', queue .. GROUPED) == 1 then
  return { 'done', first, { 'groups' } }
end

local function front(depth)
  if not uses_index then
    return redis.call('ZRANGE', queue .. READY, '0', string.format('%d', depth - 1))
  end
  local best = {}
  for _, name in ipairs(names) do
    local start = name .. SEPARATOR
    local found = redis.call('ZRANGEBYLEX', queue .. READY_BY_NAME, '(' .. start, '(' .. start .. (best[depth] or '~'), 'LIMIT', 0, depth)
    if #found > 0 then
      local merged, old, new = {}, 1, 1
      for nth = 1, math.min(depth, #best + #found) do
        local member = found[new] and string.sub(found[new], #start + 1)
        if member and (not best[old] or member < best[old]) then
          merged[nth], new = member, new + 1
        else
          merged[nth], old = best[old], old + 1
        end
      end
      best = merged
    end
  end
  return best
end

local sub = string.sub
local after_unchanged = now .. '000 ' .. worker .. '\0311\31' .. lease
local taken, seqs, rows, ready, active, leaving
for depth = limit, limit + MOST_PASSED_OVER, MOST_PASSED_OVER do
  local members, found = front(depth), {}
  for nth = 1, #members do
    found[nth] = sub(members[nth], -14)
  end
  -- `leaving` has the members to remove from the queue's other indexes, by index.
  taken, seqs, rows, ready, active, leaving = 0, {}, {}, {}, {}, {}
  for nth, row in ipairs(read_parts(found)) do
    local member, seq, claimed, listed, name, due = members[nth], found[nth]
    if taken == limit then
      break
    elseif not row then
      redis.call('ZREM', queue .. READY, member)
    elseif find(row, UNCHANGED, 1, true) == 1 and find(member, NO_TIER, 1, true) == 1 and byte(member, 9) >= 56 then
      -- The last test is for a positive place. A `lifo` job has a negative one.
      claimed, listed = after_unchanged .. sub(row, UNCHANGED_REST), member
      name = needs_names and string.match(row, '^[^\31]*', UNCHANGED_NAME) or ''
    else
      local version, token, _, rest, position
      version, token, _, rest, due, position, name = head_of(row)
      if version and (due == '' or tonumber(due, 16) > now + 0) then
        claimed = string.format('%.0f %s\31%d\31', math.max(version + 1, now * 1000), worker, token + 1) .. lease .. sub(row, rest)
        listed = NO_TIER .. position .. seq
      end
    end
    local is_allowed = claimed and may_take[name]
    if claimed and is_allowed == nil and not other_names then
      return { 'done', first, { 'other names' } }
    elseif claimed and is_allowed ~= false then
      taken = taken + 1
      seqs[taken], rows[taken], ready[taken], active[2 * taken - 1], active[2 * taken] = seq, claimed, member, '0', listed
      if listed ~= member or due or is_by_name then
        for index, entry in pairs({
          reordered = listed ~= member and listed or nil,
          due = due and due ~= '' and due .. seq or nil,
          [READY_BY_NAME] = is_by_name and name .. SEPARATOR .. member or nil,
        }) do
          leaving[index] = leaving[index] or {}
          table.insert(leaving[index], entry)
        end
      end
    end
  end
  if taken == limit or #members < depth then
    break
  end
end

if is_any_held(seqs, 1, taken) then
  return { 'done', first, { 'busy' } }
end

-- The reply has four items for each job: its seq, its row, its children's ids and its data.
local reply, items = {}, {}
each_bucket(seqs, function(bucket, from, to)
  local fields = {}
  for nth = from, to do
    items[2 * (nth - from) + 1], items[2 * (nth - from) + 2], fields[nth - from + 1] = seqs[nth], rows[nth], seqs[nth] .. 'd'
  end
  redis.call('HSET', bucket, unpack(items, 1, 2 * #fields))
  local data = redis.call('HMGET', bucket, unpack(fields))
  for nth = from, to do
    -- Only a parent has children, and a parent's details have its flow.
    local children = find(rows[nth], '"flow":', 1, true) and redis.call('HGET', bucket, seqs[nth] .. 'c') or false
    reply[4 * nth - 3], reply[4 * nth - 2], reply[4 * nth - 1], reply[4 * nth] = seqs[nth], rows[nth], children, data[nth - from + 1]
  end
end)
call_with('ZREM', queue .. READY, ready)
call_with('ZADD', queue .. ACTIVE, active)
for index, entries in pairs(leaving) do
  call_with('ZREM', queue .. index, entries)
end

-- See job/event.rs for the line.
if events_kept > 0 and taken > 0 then
  local lines = {}
  for nth, row in ipairs(rows) do
    local name, id, after_id = string.match(row, '^' .. string.rep('[^\31]*\31', 6) .. '([^\31]*)\31[^\31]*\31([^\31]*)()')
    local retries = string.match(row, '\31{[^\31]-"retries":(%d+)[^\31]*\31[^\31]*$', after_id)
    lines[nth] = 'leased\tactive\t' .. now .. '\t' .. (retries or '0') .. '\t' .. (id or '') .. '\t' .. (name or '')
  end
  append_events(queue, events_kept, taken, table.concat(lines, '\n'))
end
return { 'done', first, { 'done', reply } }
