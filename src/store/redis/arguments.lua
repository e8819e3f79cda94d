-- The start of every script. Arguments are read in order, and a list comes with its length first.

-- The root is declared as the one key, though no key has that name. So a cluster sends the script to the right
-- node, and refuses it whole, rather than half-way, while the store's slot is moving.
local root = KEYS[1]
local SEPARATOR = '\31'
local at = 0

local function take()
  at = at + 1
  return ARGV[at]
end

local function take_number()
  at = at + 1
  return ARGV[at] + 0
end

-- Returns where the list is among the arguments.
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

-- A row begins with its version and holder, token, lease's end, claim, due time, position and name.
local function head_of(row)
  return string.match(row or '', '^(%d+)[^\31]*\31(%d+)\31(%d*)\31[^\31]*()\31(%x*)\31(%x+)\31([^\31]*)')
end

local function seq_of(member)
  return string.sub(member, -14)
end
