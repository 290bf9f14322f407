-- KEYS: values, places, size. ARGV: the greatest age, the budget, then keys and values ('' deletes).
-- What a value costs beyond its bytes: its key twice, and Redis's own structures.
local OVERHEAD = 200
local values, places, size = KEYS[1], KEYS[2], KEYS[3]
local now, max_age, budget = now_micros(), tonumber(ARGV[1]), tonumber(ARGV[2])
local bytes = mend_pile(values, places, size)
local place = math.max(now, tonumber(redis.call('ZRANGE', places, -1, -1, 'WITHSCORES')[2] or 0))

local function remove(key, is_replaced)
  local length = redis.call('HSTRLEN', values, key)
  if length > 0 then bytes = bytes - length - OVERHEAD end
  if is_replaced then return end
  redis.call('HDEL', values, key)
  redis.call('ZREM', places, key)
end

for index = 3, #ARGV, 2 do
  local key, value = ARGV[index], ARGV[index + 1]
  remove(key, value ~= '')
  if value ~= '' then
    bytes, place = bytes + #value + OVERHEAD, place + 1
    redis.call('HSET', values, key, value)
    redis.call('ZADD', places, place, key)
  end
end

-- Bounded, so that a lowered budget is reached over several calls and stalls no one.
for _ = 1, #ARGV + 1000 do
  local oldest = redis.call('ZRANGE', places, 0, 0, 'WITHSCORES')
  if not oldest[1] or (bytes <= budget and now - oldest[2] <= max_age * 1000) then break end
  remove(oldest[1])
end

if ARGV[3] then
  redis.call('SET', size, bytes)
  for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, max_age) end
else
  redis.call('SET', size, bytes, 'XX', 'KEEPTTL')
end
