//! TLS with a private CA on the servers' own listeners, and users with only what `docs/servers.md` gives them.

use super::*;
use backstop::Settings;
use backstop_backend::checkup::ask_redis;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// A site in the namespace `backstop` that trusts a new CA, with the files that its servers need.
async fn site() -> Site {
    let (mut site, ca, key) = (Site::new("").await, authority("ours"), KeyPair::generate().unwrap());
    let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &ca).unwrap();
    site.write("ca.pem", ca.pem());
    site.write("other.pem", authority("theirs").pem());
    site.write("cert.pem", certificate.pem());
    site.write("key.pem", key.serialize_pem());
    site.write("rows.txt", "you idiot\nthanks\npoison");
    site.env.push(("SSL_CERT_FILE", "ca.pem".into()));
    site
}

async fn refusal(site: &Site, arguments: &str, (variable, value): (&str, &str)) -> String {
    let output = within_limit(site.command(arguments).env(variable, value).output()).await.unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && !error.contains("PASSWORD"), "{arguments}: {error}");
    error
}

/// The servers in its URLs are trusted, do all that a worker and an operator need, and pass the doctor.
async fn assert_works(site: &Site, redis_servers: usize) {
    let _worker = site.worker();
    site.run("enqueue rows.txt").await;
    let states = crate::support::site::counts(&site.json("results rows.txt --wait 60s").await, "state");
    assert_eq!(states, [("dead".into(), 1), ("done".into(), 2)].into());
    assert_eq!(site.json("dead list").await.len(), 1);
    assert_healthy(site, redis_servers).await;
}

async fn assert_refused_under_another_ca(site: &Site, port: u16) {
    let error = refusal(site, "status", ("SSL_CERT_FILE", "other.pem")).await;
    assert!(
        error.contains(&hosts([port])) && error.contains("UnknownIssuer") && error.contains("SSL_CERT_FILE"),
        "{error}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_manuals_users_work_over_tls_and_are_confined() {
    let mut site = site().await;
    let (rabbit, redis) =
        (Servers::rabbitmq_with_tls(site.folder.path()), Servers::lone_redis(Some(site.folder.path())));
    rabbit.administer(from_manual("rabbitmqctl add_vhost"));
    redis.ask::<()>(&words(&acl("backstop", &[FOR_DOCTOR])));
    let plain = [
        format!("amqp://backstop:PASSWORD@{}/backstop", hosts([rabbit.port])),
        format!("redis://backstop:PASSWORD@{}", hosts([redis.port])),
    ];
    site.env[2].1 = "backstop".into();
    site.env[0].1 = format!("amqps://backstop:PASSWORD@{}/backstop", hosts([rabbit.tls_port]));
    assert_refused_under_another_ca(&site, rabbit.tls_port).await;
    site.env[1].1 = format!("rediss://backstop:PASSWORD@{}", hosts([redis.tls_port]));
    let secure = std::mem::replace(&mut site.env[0].1, plain[0].clone());
    assert_refused_under_another_ca(&site, redis.tls_port).await;
    site.env[0].1 = secure;
    assert_works(&site, 1).await;

    let [own, other] =
        ["backstop", "other"].map(|namespace| Backend::servers(&plain[0], &plain[1], namespace).unwrap());
    let (broker, publish) =
        (&own.broker, async || own.broker.publish("spare", vec!["1".into()]).await.remove(0));
    assert_eq!((publish().await, broker.peek("spare").await), (Ok(()), Ok(Some("1".into()))));
    assert_eq!((broker.delete("spare").await, broker.depth("spare").await), (Ok(()), Ok(None)));
    let refusals = [
        other.broker.declare("spare").await,
        other.store.add(QUEUE, "n", 1).await.map(drop),
        other.store.watch(QUEUE).await.map(drop),
    ];
    for (refusal, cause) in refusals.into_iter().zip(["other:spare", "~other:*", "channel"]) {
        assert!(refusal.as_ref().is_err_and(|error| error.to_string().contains(cause)), "{refusal:?}");
    }

    rabbit.administer("rabbitmqctl set_permissions -p backstop backstop '^backstop:' '^$' '^$'");
    let fresh = Backend::servers(&plain[0], &plain[1], "backstop").unwrap().broker;
    let refusals = [
        fresh.publish("spare", vec!["1".into()]).await.remove(0),
        fresh.subscribe("spare", 1).await.map(drop),
    ];
    for (refusal, causes) in refusals.into_iter().zip([["write", "amq.default"], ["read", "backstop:spare"]])
    {
        assert!(
            refusal.as_ref().is_err_and(|error| causes.iter().all(|cause| error.to_string().contains(cause))),
            "{refusal:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn sentinel_works_over_tls() {
    let mut site = site().await;
    let (master, _replica, [sentinel]) = Servers::sentinels(Some(site.folder.path()));
    let name = &site.servers.namespace;
    master.ask::<()>(&words(&acl(name, &[FOR_SENTINEL, FOR_DOCTOR])));
    site.env[1].1 = format!("rediss+sentinel://{name}:PASSWORD@{}/main", hosts([sentinel.tls_port]));
    assert_refused_under_another_ca(&site, sentinel.tls_port).await;
    assert_works(&site, 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_works_over_tls_and_the_doctor_looks_at_each_shard() {
    let mut site = site().await;
    let (nodes, name) = (Servers::cluster(false, Some(site.folder.path())), &site.servers.namespace);
    nodes.iter().for_each(|node| node.ask(&words(&acl(name, &[FOR_CLUSTER, FOR_DOCTOR]))));
    site.env[1].1 = format!("rediss+cluster://{name}:PASSWORD@{}", hosts([nodes[0].tls_port]));
    assert_refused_under_another_ca(&site, nodes[0].tls_port).await;
    assert_works(&site, 3).await;

    nodes[2].ask::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let full = format!("failure redis: {} refuses writes", hosts([nodes[2].tls_port]));
    let findings = doctor(&site).await;
    assert!(findings.iter().any(|finding| finding.starts_with(&full)), "{findings:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_rule_that_redis_lacks_is_named() {
    let (redis, rules) = (Servers::lone_redis(None), acl("backstop", &[]));
    let url = format!("redis://backstop:PASSWORD@{}", hosts([redis.port]));
    let set = |lacking: &str| {
        redis.ask::<()>(&Vec::from_iter(words(&rules).into_iter().filter(|rule| *rule != lacking)))
    };
    // Without INFO it only goes without an early sign of lost data.
    for rule in rules.iter().filter(|rule| rule.starts_with(['+', '&']) && *rule != "+info") {
        set(rule);
        redis.ask::<()>(&["SCRIPT", "FLUSH"]);
        let said = match ask_redis(&url, &Settings::default()).await.remove(0) {
            Ok(facts) => format!("{:?} {:?}", facts.missing_rules, facts.refusal),
            Err(error) => error.to_string(),
        };
        assert!(said.contains(rule.trim_start_matches('+')), "{rule}: {said}");
    }
    set("+hgetall");
    let error = backend_on(&url, "backstop").store.roster(QUEUE, None).await.unwrap_err().to_string();
    assert!(error.contains("its user lacks +hgetall"), "{error}");
}
