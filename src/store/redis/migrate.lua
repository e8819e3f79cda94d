-- Brings an empty store, or one of format 2, to format 3.

local version = tonumber(redis.call('HGET', root .. 'store', 'version') or 0)
if version == 2 then
  -- A process of format 2 that is still connected reads one of these two keys before any write. With another
  -- type under each name, its scripts fail before they have changed anything.
  local notice = 'This store has been upgraded to format 3'
  if redis.call('EXISTS', root .. 'layouts') == 1 then
    redis.call('RENAME', root .. 'layouts', root .. 'layout')
  end
  redis.call('SET', root .. 'layouts', notice)
  redis.call('UNLINK', root .. 'gate', root .. 'held')
  redis.call('HSET', root .. 'gate', 'notice', notice)
end
if version < 3 then
  redis.call('HSET', root .. 'store', 'version', 3, 'oldest', 3)
end
return 'done'
