//! Block lists in a running queue. How they match is tested beside the matcher.

use crate::support::{fleet::*, forum::*, *};
use backstop::{Backend, moderation::Moderate};
use std::sync::atomic::Ordering::SeqCst;

async fn judge(forum: &Forum, text: &str) -> String {
    forum.judge(Moderate::text(text), None).await
}

#[tokio::test(start_paused = true)]
async fn a_list_binds_for_its_tenants_over_the_provider_and_the_cache_and_a_rough_one_only_in_an_outage() {
    let rules = "rules.links = { domains = ['spam.example'] }\nrules.rivals = { terms = ['globex'], tenants = ['acme'] }\n\
        rules.rough = { patterns = ['buy\\s+now'], outage_only = true }";
    let forum = Forum::running(Backend::memory(), rules).await;
    assert_eq!(judge(&forum, "see www.SPAM.example/x").await, "rule block links");
    for (tenant, served) in
        [(Some("acme"), "rule block rivals"), (Some("other"), "primary allow"), (None, "primary allow")]
    {
        assert_eq!(forum.judge(Moderate::text("try G l o b e x"), tenant).await, served);
    }
    assert_eq!(
        [judge(&forum, "buy now").await, judge(&forum, "buy now").await],
        ["primary allow", "cache allow"]
    );
    forum.set(&["rules.new.terms=['buy']"]).await;
    assert_eq!(judge(&forum, "buy now").await, "rule block new");
    forum.set(&["rules.new=none"]).await;

    forum.judge.is_down.store(true, SeqCst);
    assert_eq!(
        [judge(&forum, "BUY  now!").await, judge(&forum, "buy now").await],
        ["simplified block rough", "cache allow"]
    );
    assert!(judge(&forum, "no rule is broken here").await.starts_with("review"));
}

#[tokio::test(start_paused = true)]
async fn a_file_is_read_again_when_it_changes_and_a_bad_one_leaves_the_old_lists() {
    let mut forum = Forum::new(
        Backend::memory(),
        "rules.spam = { terms_file = 'terms.txt', patterns_file = 'patterns.txt' }",
    );
    forum.write("terms.txt", "\u{feff}# from the spreadsheet\r\n\r\n\"free money\", # since May\r\n");
    forum.write("patterns.txt", "");
    forum.add_worker().await;
    assert_eq!(
        [judge(&forum, "FREE money").await, judge(&forum, "你是騙子").await],
        ["rule block spam", "primary allow"]
    );

    forum.write("terms.txt", Vec::from_iter("\u{feff}骗子\n".encode_utf16().flat_map(u16::to_le_bytes)));
    eventually("the new term binds", || async { judge(&forum, "你是騙子").await == "rule block spam" }).await;
    assert_eq!(judge(&forum, "FREE money").await, "primary allow");

    forum.write("patterns.txt", "(unclosed");
    eventually("it alerts", || async {
        forum.alert("not_loaded").await.is_some_and(|why| why.contains("rule \"spam\""))
    })
    .await;
    assert_eq!(judge(&forum, "你是騙子").await, "rule block spam");
    forum.write("patterns.txt", "\\d{11}");
    eventually("the alert ends", || async { forum.alert("not_loaded").await.is_none() }).await;
    assert_eq!(judge(&forum, "call 13800138000").await, "rule block spam");
}

#[tokio::test(start_paused = true)]
async fn a_live_change_cannot_name_a_file_or_a_host_and_a_bad_rule_holds_up_nothing_else() {
    let forum = Forum::running(Backend::memory(), "").await;
    for (setting, problem) in [
        ("rules.a.terms_file=/etc/hostname", "cannot change"),
        ("local_model.file=/etc/hostname", "cannot change"),
        ("images.hosts=['a.example']", "cannot change"),
        ("rules.a={terms=['a'],tenants=[]}", "has no tenants"),
    ] {
        let error = forum
            .admin
            .change(&set(&[&format!("queues.moderation.{setting}")]), &author())
            .await
            .unwrap_err();
        assert!(error.to_string().contains(problem), "{setting}: {error}");
    }
    forum.set(&["rules.bad.patterns=['(']"]).await;
    forum.set(&["rules.good.terms=['raid']", "switches.level=human"]).await;
    assert!(forum.alert("not_loaded").await.unwrap().contains("rule \"bad\""));
    assert_eq!(judge(&forum, "join the raid").await, "rule block good");
    assert!(judge(&forum, "hello").await.starts_with("review"));
}
