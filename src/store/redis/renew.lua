-- Notes a later end for each lease whose row still has its token, and returns those rows' seqs and versions.

local ends, seqs = take(), take_table()
local renewals, versions = {}, {}
for nth, row in ipairs(call_with('HMGET', root .. 'rows', seqs)) do
  local version, token, leased_until = head_of(row)
  if token == take() and leased_until ~= '' then
    renewals[#renewals + 1], renewals[#renewals + 2] = seqs[nth], ends
    versions[#versions + 1] = { seqs[nth], version }
  end
end
call_with('HSET', root .. 'renewals', renewals)
return versions
