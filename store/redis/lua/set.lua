-- Replaces or removes an entry, and keeps its shard within bounds by dropping
-- the entries that were written longest ago.
local order, sizes, entry = KEYS[1], KEYS[2], KEYS[3]
local name, value, keep = ARGV[1], ARGV[2], tonumber(ARGV[3])
local max_bytes, max_entries = tonumber(ARGV[4]), tonumber(ARGV[5])
local prefix = string.sub(entry, 1, -#name - 1)

-- If Redis evicted one half of the index, the other is of no use.
if redis.call('EXISTS', order, sizes) == 1 then
  redis.call('UNLINK', order, sizes)
end
local total = tonumber(redis.call('HGET', sizes, 'total')) or 0

local function drop(n)
  total = total - (tonumber(redis.call('HGET', sizes, n)) or 0)
  redis.call('HDEL', sizes, n)
  redis.call('ZREM', order, n)
  redis.call('DEL', prefix .. n)
end

drop(name)
if keep > 0 and #value <= max_bytes then
  local count = redis.call('ZCARD', order)
  while count > 0 and (total + #value > max_bytes or count >= max_entries) do
    drop(redis.call('ZRANGE', order, 0, 0)[1])
    count = count - 1
  end
  total = total + #value
  redis.call('SET', entry, value, 'PX', ARGV[3])
  redis.call('HSET', sizes, name, #value)
  redis.call('ZADD', order, redis.call('HINCRBY', sizes, 'writes', 1), name)
  if redis.call('PTTL', order) < keep then
    redis.call('PEXPIRE', order, ARGV[3])
    redis.call('PEXPIRE', sizes, ARGV[3])
  end
end
if redis.call('EXISTS', order) == 1 then
  redis.call('HSET', sizes, 'total', string.format('%d', total))
else
  redis.call('DEL', sizes)
end
return 1
