-- KEYS: the prefix, which brings the script to the shard that has its keys. ARGV: the cursor.
return redis.call('SCAN', ARGV[1], 'MATCH', KEYS[1] .. '*', 'COUNT', 2000)
