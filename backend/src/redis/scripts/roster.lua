-- KEYS: the roster. ARGV: nothing, or a member, its value and its ttl.
-- Returns the time, and (member, value) for each live member.
local now, live = now_millis(), {}
if ARGV[1] then
  redis.call('HSET', KEYS[1], ARGV[1], string.format('%013d', now + ARGV[3]) .. ARGV[2])
  if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[3]) then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
end
local members = redis.call('HGETALL', KEYS[1])
for index = 1, #members, 2 do
  local member, value = members[index], members[index + 1]
  if tonumber(string.sub(value, 1, 13)) > now then
    live[#live + 1] = { member, string.sub(value, 14) }
  else
    redis.call('HDEL', KEYS[1], member)
  end
end
return { now, live }
