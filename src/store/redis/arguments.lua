-- The common start of every script. Arguments are read in order, and each list is preceded by its length.
--
-- Redis runs a script from its top at every call, so each function that a script defines is made anew. That is why a script
-- is put together from only the files that it needs (see script.rs). Lua also hashes every string that it makes, so the hot
-- paths compare with string.find and string.byte, which make none.

-- The store's key prefix is declared as the script's only key, although no key has that name. A cluster then routes the
-- script to the right node. While the store's slot is migrating, the cluster also refuses the script before it starts,
-- so the script cannot fail half-way.
local root = KEYS[1]
local SEPARATOR = '\31'
local at = 0
-- Some hosted services limit the number of arguments in a request, so a long request arrives as one
-- MessagePack argument.
local ARGV = #ARGV == 1 and string.byte(ARGV[1]) > 127 and cmsgpack.unpack(ARGV[1]) or ARGV

local function take()
  at = at + 1
  return ARGV[at]
end

local function take_number()
  at = at + 1
  return ARGV[at] + 0
end

-- Consumes a list, and returns the indexes in ARGV of its first and last items.
local function take_list()
  local first = at + 2
  at = at + 1 + ARGV[at + 1]
  return first, at
end

local function take_table()
  local items, first, last = {}, take_list()
  for nth = first, last do
    items[nth - first + 1] = ARGV[nth]
  end
  return items
end

local function call_with(command, key, items)
  return #items > 0 and redis.call(command, key, unpack(items)) or {}
end

-- Sixteen neighbouring seqs share a hash, called a bucket. A job's row is in the field named by its seq, and each other
-- part is in a field named by the seq and a letter.
local BUCKET = root .. 'jobs:'
