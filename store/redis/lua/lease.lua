-- Takes, renews or releases the right to fetch one key. Events are published
-- only for a lease that somebody waits for.
local lease = KEYS[1]
local verb, token, channel, event = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local long, short, oust = tonumber(ARGV[5]), tonumber(ARGV[6]), ARGV[7]
local holder, wanted = unpack(redis.call('HMGET', lease, 'holder', 'wanted'))

if verb == 'take' then
  -- Returns 0 to the holder, else the milliseconds until the lease runs out.
  if not holder or holder == token or holder == oust then
    redis.call('HSET', lease, 'holder', token)
    redis.call('PEXPIRE', lease, wanted and short or long)
    return 0
  end
  redis.call('HSET', lease, 'wanted', 1)
  local left = redis.call('PTTL', lease)
  if left < 0 or left > short then
    redis.call('PEXPIRE', lease, short)
    left = short
  end
  redis.call('PUBLISH', channel, event)
  return left + 1
end

if holder ~= token then
  return 0
elseif verb == 'renew' then
  redis.call('PEXPIRE', lease, wanted and short or long)
else
  redis.call('DEL', lease)
end
if wanted then
  redis.call('PUBLISH', channel, event)
end
return 1
