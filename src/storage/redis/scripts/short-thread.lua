-- Reads a thread's newest entries for the holder of a lock, if they are few and small.
-- Keys: the lock, the thread, and perhaps a key that must have no value.
-- Arguments: the lock's token, and how many entries ('' for all).
-- Returns what page.lua does for a list, or nil if the thread is left unread.
local lock, thread, unless_stored = KEYS[1], KEYS[2], KEYS[3]
local token, last = ARGV[1], tonumber(ARGV[2])

-- Lua copies all that it reads, which a plain LRANGE does not. So anything longer is left to the ordinary read.
local MAX_ENTRIES, MAX_BYTES, LARGEST_BATCH = 512, 96 * 1024, 16

if redis.call('get', lock) ~= token then return false end
if unless_stored and redis.call('type', unless_stored).ok ~= 'none' then return false end
local held = redis.call('type', thread).ok
if held ~= 'list' and held ~= 'none' then return false end

local length = redis.call('llen', thread)
local count = math.min(last or length, length)
if count > MAX_ENTRIES then return false end

-- An entry's size is not known until it is read. The batches start small, so that few large entries are read in vain.
local start, entries, bytes, batch = length - count, {}, 0, 1
while #entries < count do
  local first = start + #entries
  for _, entry in ipairs(redis.call('lrange', thread, first, first + batch - 1)) do
    entries[#entries + 1] = entry
    bytes = bytes + #entry
  end
  if bytes > MAX_BYTES then return false end
  batch = math.min(batch * 2, LARGEST_BATCH)
end
return { 'list', length, start, entries }
