-- Comes before every script.

local function now_micros()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

local function now_millis()
  return math.floor(now_micros() / 1000)
end

-- The keys of one shelf, in the order of `Keys::shelf`, from KEYS[first].
-- An entry is its step in 10 digits and, unless retired, its time in 13 and its header.
local function shelf_at(first)
  return {
    entries = KEYS[first], payloads = KEYS[first + 1], payload_bytes = KEYS[first + 2],
    order = KEYS[first + 3], retired = KEYS[first + 4], room_taken = KEYS[first + 5],
    in_room = KEYS[first + 6], groups = KEYS[first + 7], group_of = KEYS[first + 8],
  }
end

-- Deletes a pile of which eviction has taken a part. Returns its size.
local function mend_pile(values, places, size)
  local count, bytes = redis.call('HLEN', values), tonumber(redis.call('GET', size))
  if count == redis.call('ZCARD', places) and (count > 0) == ((bytes or 0) > 0) then return bytes or 0 end
  redis.call('UNLINK', values, places, size)
  return 0
end

