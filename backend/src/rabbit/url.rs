//! Reads `amqp_url`: one URL, or one for each node with commas between them.

use backstop_job::{Error, Result};
use lapin::uri::AMQPUri;

/// Lets the broker take back a vanished host's jobs within three beats.
const HEARTBEAT_SECONDS: u16 = 5;

pub(crate) fn parse(list: &str) -> Result<Vec<AMQPUri>> {
    // A password may hold a comma, so only one before a scheme ends a URL.
    let ends_url = |at: &usize| {
        ["amqp://", "amqps://"].iter().any(|scheme| list[at + 1..].trim_start().starts_with(scheme))
    };
    let ends = list.match_indices(',').map(|(at, _)| at).filter(ends_url).chain([list.len()]);
    let mut start = 0;
    let nodes = ends.map(|end| parse_one(&list[std::mem::replace(&mut start, end + 1)..end]));
    let nodes = nodes.collect::<Option<Vec<_>>>().ok_or_else(|| {
        // The parser's own message may quote the password.
        let shape = "amqp://USER:PASSWORD@HOST:5672/%2f or amqps://…";
        Error::Invalid(format!("the RabbitMQ URL must look like {shape}; put commas between whole URLs"))
    })?;
    if nodes.iter().any(|node| node.vhost != nodes[0].vhost) {
        return Err(Error::Invalid("the RabbitMQ URLs must all name the same virtual host".into()));
    }
    Ok(nodes)
}

fn parse_one(url: &str) -> Option<AMQPUri> {
    let mut uri = url.trim().parse::<AMQPUri>().ok().filter(|uri| !uri.authority.host.contains(','))?;
    uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
    if uri.vhost.is_empty() {
        uri.vhost = "/".into();
    }
    Some(uri)
}

pub(super) fn address(uri: &AMQPUri) -> String {
    format!("{}:{}", uri.authority.host, uri.authority.port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_split_between_whole_urls_only() {
        let nodes = parse("amqp://u:a,b@one/v, amqps://u:c@two/v,amqp://three:1/v").unwrap();
        assert_eq!(Vec::from_iter(nodes.iter().map(address)), ["one:5672", "two:5671", "three:1"]);
        assert_eq!(nodes[0].authority.userinfo.password, "a,b");
    }

    #[test]
    fn a_bad_list_is_refused_without_its_password() {
        for rest in ["a:1,b:2", "a,b", "a,", "a/one,amqp://b/two", "a,amqp://b:port"] {
            let error = parse(&format!("amqp://user:hunter2@{rest}")).unwrap_err().to_string();
            assert!(error.contains("RabbitMQ URL") && !error.contains("hunter2"), "{error}");
        }
    }
}
