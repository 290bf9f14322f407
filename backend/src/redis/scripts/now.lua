-- KEYS: any key of the shard whose time is wanted.
return now_millis()
