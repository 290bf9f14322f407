-- KEYS: the next turn. ARGV: the gap in microseconds. Returns the wait in microseconds.
local now = now_micros()
local turn = math.max(now, tonumber(redis.call('GET', KEYS[1]) or 0))
local next_turn = turn + ARGV[1]
redis.call('SET', KEYS[1], string.format('%d', next_turn), 'PX', math.ceil((next_turn - now) / 1000) + 1)
return turn - now
