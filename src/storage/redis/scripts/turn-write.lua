-- Appends to a thread, sets a state and releases a lock, or does none of these.
-- Keys: this write's receipt, the thread and its lock, the state and its lock, the fences, then receipts to remove.
-- Arguments: the deadline, the receipt's lifetime in milliseconds, how many fences there are, the number of the one to
-- release (0 for none), the thread's predicted length and last entry, the state's predicted text, its new text and its
-- ttl (milliseconds or 'none'), each fence's token, then the entries to append.
-- A predicted text of '' means that the key is absent. Without an append the length is '', without a state the new
-- text is '', and the keys of that part are then not used.
-- Returns 0 once done, -1 if the write is late, or 1 if it is declined.
local receipt, thread, thread_lock, state, state_lock = unpack(KEYS, 1, 5)
local deadline, receipt_millis, fences, released = tonumber(ARGV[1]), ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local length, last_entry, old_state, new_state, ttl = tonumber(ARGV[5]), unpack(ARGV, 6, 9)
local KEYS_BEFORE_FENCES, ARGUMENTS_BEFORE_TOKENS = 5, 9

local function is_absent(key)
  return redis.call('type', key).ok == 'none'
end

local function is_thread_as_predicted()
  if length == 0 then return is_absent(thread) end
  return redis.call('type', thread).ok == 'list'
    and redis.call('llen', thread) == length
    and redis.call('lrange', thread, -1, -1)[1] == last_entry
end

local function is_state_as_predicted()
  if old_state == '' then return is_absent(state) end
  return redis.call('type', state).ok == 'string' and redis.call('get', state) == old_state
end

-- The sender has given this write up, and has put that in the place of its receipt.
if not is_absent(receipt) then return 1 end
if is_late(deadline) then return -1 end
if first_lost_lock(fences, KEYS_BEFORE_FENCES, ARGUMENTS_BEFORE_TOKENS) > 0 then return 1 end
-- Nothing else runs during a script, so finding a key's lock free is as good as taking it.
if length and not (is_absent(thread_lock) and is_thread_as_predicted()) then return 1 end
if new_state ~= '' and not (is_absent(state_lock) and is_state_as_predicted()) then return 1 end

-- Redis does not undo a script that fails, so only the first write may fail. A full server refuses no other, and a
-- user who can take a lock may SET and PEXPIRE, which leaves RPUSH to go first.
push_entries(thread, ARGUMENTS_BEFORE_TOKENS + fences)
if new_state ~= '' and ttl == 'none' then
  redis.call('set', state, new_state)
elseif new_state ~= '' then
  redis.call('set', state, new_state, 'PX', ttl)
end
if released > 0 then redis.call('pexpire', KEYS[KEYS_BEFORE_FENCES + released], 0) end
redis.call('set', receipt, 'written', 'PX', receipt_millis)
for index = KEYS_BEFORE_FENCES + fences + 1, #KEYS do redis.pcall('del', KEYS[index]) end
return 0
