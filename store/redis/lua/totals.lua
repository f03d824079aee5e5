-- Adds to one day's totals, once for each token, and drops the oldest days.
local days, totals, seen = KEYS[1], KEYS[2], KEYS[3]
local day, max_days, max_names = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local prefix = string.sub(totals, 1, -#day - 1)

if not redis.call('SET', seen, 1, 'NX', 'EX', 60) then
  return 0
end
for i = 4, #ARGV, 2 do
  if redis.call('HLEN', totals) < max_names or redis.call('HEXISTS', totals, ARGV[i]) == 1 then
    redis.pcall('HINCRBY', totals, ARGV[i], ARGV[i + 1]) -- a sum that would overflow stays as it is
  end
end
redis.call('ZADD', days, 0, day)
while redis.call('ZCARD', days) > max_days do
  redis.call('DEL', prefix .. redis.call('ZPOPMIN', days)[1])
end
return 1
