//! What Backstop needs of Redis's ACL. Redis 7.0 does not say which command it refused to a script.

use super::connection::Connection;
use redis::{RedisResult, Script};

/// Whether an error is the ACL's, in the words of any version.
pub(super) fn is_refusal(error: &str) -> bool {
    ["NoPerm", "NOPERM", "ACL failure", "The user executing the script"]
        .iter()
        .any(|words| error.contains(words))
}

/// The rules that the user lacks, as `ACL SETUSER` takes them.
pub(super) async fn missing(redis: &mut Connection, namespace: &str) -> RedisResult<Vec<String>> {
    Script::new(include_str!("scripts/permissions.lua")).arg(namespace).invoke_async(redis).await
}
