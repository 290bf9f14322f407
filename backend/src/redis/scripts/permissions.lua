-- ARGV: the namespace. Runs nothing, and returns the ACL rules that the user lacks.
local key, missing = ARGV[1] .. ':1:', {}
local function need(commands, ...)
  for command in string.gmatch(commands, '%S+') do
    if not redis.acl_check_cmd(command, ...) then missing[#missing + 1] = '+' .. command end
  end
end
local function may(command) return redis.acl_check_cmd(command, key) end

need('ping multi exec time')
need('scan', 0)
if not redis.acl_check_cmd('script', 'load', '') then missing[#missing + 1] = '+script|load' end

-- When nothing at all is allowed on a key or a channel, its pattern is what lacks.
if may('get') or may('del') or may('zcard') then
  need('get mget del unlink exists pttl hgetall hlen scard srandmember zcard', key)
  need('set mset incrby decrby pexpire hget hmget hdel hexists hstrlen sadd srem sismember zrem zrank', key, 0)
  need('hset hincrby zadd zrange', key, 0, 0)
else
  missing[#missing + 1] = '~' .. ARGV[1] .. ':*'
end
if may('subscribe') or redis.acl_check_cmd('publish', key, '') then
  need('publish', key, '')
  need('subscribe', key)
else
  missing[#missing + 1] = '&' .. ARGV[1] .. ':*'
end
return missing
