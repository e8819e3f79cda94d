-- Moves rows from the front of a queue's ready lane to its active lane. The script raises each row's version and
-- token, and records the holder, the lease expiry and the time of the claim. Rust applies the claim's other effects
-- when it decodes the row.

local READY, GROUPED, ACTIVE, READY_BY_NAME = 'lane:0', 'lane:1', 'lane:3', 'names:0'
local NO_TIER = '00000000'
-- A claim looks past at most this many rows that it may not take, such as expired or paused jobs. Any jobs further back
-- wait until those rows have been expired or parked.
local MOST_PASSED_OVER = 250

local function front(queue, names, depth)
  if #names == 0 then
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

local function pick(queue, names, paused, limit, now, depth)
  local members, seqs, picked = front(queue, names, depth), {}, {}
  for nth, member in ipairs(members) do
    seqs[nth] = seq_of(member)
  end
  for nth, row in ipairs(read_parts(seqs, ROW)) do
    local version, token, _, rest, due, position, name = head_of(row)
    if not row then
      redis.call('ZREM', queue .. READY, members[nth])
    elseif version and #picked < limit and not paused[name] and (due == '' or tonumber(due, 16) > now) then
      picked[#picked + 1] = { members[nth], seqs[nth], version, token, string.sub(row, rest), due, position, name }
    end
  end
  return picked, #members == depth
end

local function claim(is_any_held)
  local queue, limit, now, worker, lease = take(), take_number(), take_number(), take(), take()
  local is_by_name, events_kept, names = take() == '1', take_number(), take_table()
  local paused = {}
  for _, name in ipairs(take_table()) do
    paused[name] = true
  end
  if redis.call('EXISTS', queue .. GROUPED) == 1 then
    return { 'groups' }
  end
  local picked, has_more = pick(queue, names, paused, limit, now, limit)
  if #picked < limit and has_more then
    picked = pick(queue, names, paused, limit, now, limit + MOST_PASSED_OVER)
  end

  local seqs, rows, written, ready, active, reordered, timed, named = {}, {}, {}, {}, {}, {}, {}, {}
  for nth, one in ipairs(picked) do
    local member, seq, version, token, rest, due, position, name = unpack(one)
    local listed = NO_TIER .. position .. seq
    seqs[nth], ready[nth] = seq, member
    rows[nth] = string.format('%.0f %s\31%d\31', math.max(version + 1, now * 1000), worker, token + 1) .. lease .. rest
    written[2 * nth - 1], written[2 * nth] = seq, rows[nth]
    active[2 * nth - 1], active[2 * nth] = '0', listed
    reordered[#reordered + 1] = listed ~= member and listed or nil
    timed[#timed + 1] = due ~= '' and due .. seq or nil
    named[#named + 1] = is_by_name and name .. SEPARATOR .. member or nil
  end
  if is_any_held(seqs) then
    return { 'busy' }
  end
  each_bucket(seqs, function(bucket, first, last)
    redis.call('HSET', bucket, unpack(written, 2 * first - 1, 2 * last))
  end)
  call_with('ZREM', queue .. READY, ready)
  call_with('ZADD', queue .. ACTIVE, active)
  call_with('ZREM', queue .. 'reordered', reordered)
  call_with('ZREM', queue .. 'due', timed)
  call_with('ZREM', queue .. READY_BY_NAME, named)
  if events_kept > 0 and #picked > 0 then
    local lines, time = {}, string.format('%d', now)
    for nth, one in ipairs(picked) do
      lines[nth] = leased_line(one[5], time)
    end
    append_events(queue, events_kept, #lines, table.concat(lines, '\n'))
  end
  return { 'done', { seqs, rows, read_parts(seqs, { 'c', 'd' }) } }
end
