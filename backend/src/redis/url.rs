//! Reads `redis_url`: one server, the sentinels of a master, or some of a cluster's nodes.

use backstop_job::{Error, Result};
use redis::{ConnectionInfo, IntoConnectionInfo, io::tcp::TcpSettings};

const SHAPES: &str = "redis://HOST:6379, redis+sentinel://HOST:26379,HOST:26379/MASTER_NAME or \
    redis+cluster://HOST:6379,HOST:6379, with rediss for TLS and USER:PASSWORD@ percent-encoded";

pub(super) enum Url {
    Single(ConnectionInfo),
    /// `master` is how to log in to the master. Its address is only a stand-in.
    Sentinel {
        sentinels: Vec<ConnectionInfo>,
        name: String,
        master: ConnectionInfo,
    },
    Cluster(Vec<ConnectionInfo>),
}

impl Url {
    pub fn parse(url: &str) -> Result<Self> {
        let parsed =
            match url.split_once("://").and_then(|(scheme, rest)| Some((scheme.split_once('+')?, rest))) {
                Some(((scheme, "sentinel"), rest)) => Parts::of(scheme, rest).and_then(Parts::sentinel),
                Some(((scheme, "cluster"), rest)) => Parts::of(scheme, rest).and_then(Parts::cluster),
                _ => server(url).map(Self::Single),
            };
        // The parser's own message may quote the password.
        parsed.ok_or_else(|| Error::Invalid(format!("the Redis URL must look like {SHAPES}")))
    }
}

pub(super) fn tcp_settings() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

fn server(url: &str) -> Option<ConnectionInfo> {
    let info = url.into_connection_info().ok()?.set_tcp_settings(tcp_settings());
    (!info.addr().to_string().contains(',')).then_some(info)
}

/// A URL with several hosts, still percent-encoded. redis-rs reads each host as a URL of its own.
#[derive(Clone, Copy)]
struct Parts<'a> {
    scheme: &'a str,
    login: &'a str,
    hosts: &'a str,
    path: &'a str,
    query: &'a str,
}

impl<'a> Parts<'a> {
    fn of(scheme: &'a str, rest: &'a str) -> Option<Self> {
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        // Then a password was cut short, and errors would show its parts as a host or a name.
        let is_cut = path.contains('@') || query.contains('@') || rest.contains('#') || query.contains('#');
        (matches!(scheme, "redis" | "rediss") && !is_cut).then_some(Self {
            scheme,
            login,
            hosts,
            path,
            query,
        })
    }

    fn cluster(self) -> Option<Url> {
        self.servers(6379)
            .filter(|_| matches!(self.path, "" | "0") && self.query.is_empty())
            .map(Url::Cluster)
    }

    fn sentinel(self) -> Option<Url> {
        let (name, database) = self.path.split_once('/').unwrap_or((self.path, ""));
        let (mut user, mut password) = ("", "");
        for pair in self.query.split_terminator('&') {
            match pair.split_once('=')? {
                ("sentinel_user", value) => user = value,
                ("sentinel_password", value) => password = value,
                _ => return None,
            }
        }
        let sentinels = Parts { login: &format!("{user}:{password}"), path: "", ..self }.servers(26379)?;
        let master = Parts { path: database, ..self }.servers(6379)?.remove(0);
        (!name.is_empty()).then(|| Url::Sentinel { sentinels, name: name.into(), master })
    }

    fn servers(self, default_port: u16) -> Option<Vec<ConnectionInfo>> {
        let Self { scheme, login, path, .. } = self;
        let one = |host: &str| {
            let has_port = host.contains(':') && !host.ends_with(']');
            let port = if has_port { String::new() } else { format!(":{default_port}") };
            server(&format!("{scheme}://{login}@{host}{port}/{path}"))
        };
        self.hosts.split(',').map(str::trim).map(one).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    fn described(servers: &[ConnectionInfo]) -> Vec<String> {
        let describe = |server: &ConnectionInfo| {
            let (login, is_tls) =
                (server.redis_settings(), matches!(server.addr(), redis::ConnectionAddr::TcpTls { .. }));
            let [user, password] = [login.username(), login.password()].map(|part| part.unwrap_or("-"));
            format!("{} {user} {password} {} {is_tls}", server.addr(), login.db())
        };
        servers.iter().map(describe).collect()
    }

    #[test]
    fn the_master_and_its_sentinels_each_have_their_login() {
        let url = "rediss+sentinel://app:a%2Fb,c@one,two:7/main/3?sentinel_password=x%26y";
        let Ok(Url::Sentinel { sentinels, name, master }) = Url::parse(url) else { panic!() };
        assert_eq!(described(&sentinels), ["one:26379 - x&y 0 true", "two:7 - x&y 0 true"]);
        assert_eq!((name.as_str(), described(&[master])), ("main", vec!["one:6379 app a/b,c 3 true".into()]));
    }

    #[test]
    fn a_clusters_nodes_share_one_login() {
        let Ok(Url::Cluster(nodes)) = Url::parse("redis+cluster://:p@one, two:7") else { panic!() };
        assert_eq!(described(&nodes), ["one:6379 - p 0 false", "two:7 - p 0 false"]);
    }

    #[test]
    fn what_would_be_ignored_or_misread_is_refused() {
        for url in [
            "redis://one,two",
            "redis+sentinel://one",
            "redis+sentinel://one,/main",
            "redis+sentinel://one/main?password=x",
            "redis+cluster://one/2",
            "redis+cluster://",
            "http+cluster://one",
        ] {
            assert!(Url::parse(url).is_err(), "{url}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_part_of_a_password_is_taken_for_a_host_or_a_name(password in "[1z@/?#:,%&=]{1,8}") {
            if let Ok(url) = Url::parse(&format!("redis+sentinel://user:{password}@host:7/main")) {
                let Url::Sentinel { sentinels, name, .. } = url else { panic!() };
                prop_assert_eq!((described(&sentinels), name.as_str()), (vec!["host:7 - - 0 false".into()], "main"));
            }
        }
    }
}
