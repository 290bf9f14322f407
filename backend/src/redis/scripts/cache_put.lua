-- KEYS: values, ages, size. ARGV: the greatest age, the budget, then keys and values.
-- What an entry costs beyond its value: its key twice, and Redis's own structures.
local OVERHEAD = 200
local values, ages, size = KEYS[1], KEYS[2], KEYS[3]
local now, max_age, budget = now_micros(), tonumber(ARGV[1]), tonumber(ARGV[2])
-- With the values gone, so is what they cost.
local bytes = redis.call('EXISTS', values) == 1 and tonumber(redis.call('GET', size)) or 0

local function cost_of(key)
  local length = redis.call('HSTRLEN', values, key)
  return length > 0 and length + OVERHEAD or 0
end

for index = 3, #ARGV, 2 do
  local key, value = ARGV[index], ARGV[index + 1]
  bytes = bytes - cost_of(key) + #value + OVERHEAD
  redis.call('HSET', values, key, value)
  redis.call('ZADD', ages, now + index, key)
end

-- Bounded, so that a lowered budget is reached over several calls and stalls no one.
for _ = 1, #ARGV + 1000 do
  local oldest = redis.call('ZRANGE', ages, 0, 0, 'WITHSCORES')
  if not oldest[1] or (bytes <= budget and now - oldest[2] <= max_age * 1000) then break end
  bytes = bytes - cost_of(oldest[1])
  redis.call('HDEL', values, oldest[1])
  redis.call('ZREM', ages, oldest[1])
end

redis.call('SET', size, bytes)
for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, max_age) end
