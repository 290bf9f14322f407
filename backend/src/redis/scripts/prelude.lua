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
    order = KEYS[first + 3], retired = KEYS[first + 4], in_room = KEYS[first + 5],
    groups = KEYS[first + 6], group_of = KEYS[first + 7],
  }
end

