-- One step of creating a store, or of migrating a store from format 2 to format 3. Returns the store's id after the
-- last step, and false before that.

local store, NOTICE = root .. 'store', 'This store has been upgraded to format 3'
local OLD_PARTS = { rows = '', renewals = 'n', results = 'r', children = 'c', data = 'd' }
local PAGE = 100

local version = tonumber(redis.call('HGET', store, 'version') or 0)
if version == 2 then
  -- A process of format 2 that is still connected reads the key `layouts` or `gate` before any write. Giving each key a
  -- different type makes that process's scripts fail with WRONGTYPE before they have changed anything.
  local layouts = redis.call('HGETALL', root .. 'layouts')
  for nth = 1, #layouts, 2 do
    redis.call('HSET', root .. 'layout', layouts[nth], layouts[nth + 1])
  end
  redis.call('SET', root .. 'layouts', NOTICE)
  redis.call('UNLINK', root .. 'gate', root .. 'held')
  redis.call('HSET', root .. 'gate', 'notice', NOTICE)
  redis.call('HSET', store, 'moving', 0)
end
if version < 3 then
  redis.call('HSET', store, 'version', 3, 'oldest', 3, 'id', take())
end

-- Format 2 had one hash per part, shared by all jobs. Each step moves a page of jobs from those hashes into buckets.
-- The field `moving` holds the cursor of the scan through the old hash of rows.
local cursor = redis.call('HGET', store, 'moving')
if cursor then
  local scanned = redis.call('HSCAN', root .. 'rows', cursor, 'COUNT', PAGE)
  local seqs = {}
  for nth = 1, #scanned[2], 2 do
    seqs[#seqs + 1] = scanned[2][nth]
  end
  for name, part in pairs(OLD_PARTS) do
    for nth, value in ipairs(call_with('HMGET', root .. name, seqs)) do
      if value then
        redis.call('HSET', BUCKET .. string.sub(seqs[nth], 1, 13), seqs[nth] .. part, value)
      end
    end
    call_with('HDEL', root .. name, seqs)
  end
  if redis.call('EXISTS', root .. 'rows') == 1 then
    redis.call('HSET', store, 'moving', scanned[1])
    return false
  end
  -- Change this key's type too, so that an older process's reads fail instead of showing an empty store.
  redis.call('SET', root .. 'rows', NOTICE)
  redis.call('HDEL', store, 'moving')
end
return redis.call('HGET', store, 'id')
