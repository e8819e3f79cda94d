-- Stores a new expiry for each lease whose row is still leased under the given token. Returns the seqs and
-- versions of those rows.

local ends, seqs = take(), take_table()
local versions = {}
for nth, row in ipairs(read_parts(seqs)) do
  local version, token, leased_until = head_of(row)
  if token == take() and leased_until ~= '' then
    redis.call('HSET', BUCKET .. string.sub(seqs[nth], 1, 13), seqs[nth] .. 'n', ends)
    versions[#versions + 1] = { seqs[nth], version }
  end
end
return versions
