-- Reading jobs' rows and other parts.

-- Parses the start of a row (see row.rs). Returns the version, the token, the lease expiry, the offset at which the
-- claim's fields end, the due time, the position and the name.
local function head_of(row)
  return string.match(row or '', '^(%d+)[^\31]*\31(%d+)\31(%d*)\31[^\31]*()\31(%x*)\31(%x+)\31([^\31]*)')
end

-- Splits `seqs` into runs that share a bucket. Calls `visit` with each run's bucket and its first and last index.
local function each_bucket(seqs, visit)
  local first, find = 1, string.find
  while seqs[first] do
    local start, last = string.sub(seqs[first], 1, 13), first
    while seqs[last + 1] and find(seqs[last + 1], start, 1, true) == 1 do
      last = last + 1
    end
    visit(BUCKET .. start, first, last)
    first = last + 1
  end
end

-- Returns one flat list: the requested parts of the first job, then the parts of the second job, and so on. Without
-- `parts`, returns the jobs' rows.
local function read_parts(seqs, parts)
  local all, fields, each = {}, seqs, parts and #parts or 1
  if parts then
    fields = {}
    for nth = 1, #seqs do
      for part = 1, each do
        fields[(nth - 1) * each + part] = seqs[nth] .. parts[part]
      end
    end
  end
  each_bucket(seqs, function(bucket, first, last)
    local before = (first - 1) * each
    local values = redis.call('HMGET', bucket, unpack(fields, before + 1, last * each))
    for nth = 1, #values do
      all[before + nth] = values[nth]
    end
  end)
  return all
end
