//! What both stores must do alike.

use crate::support::*;
use backstop::Backend;
use backstop_backend::{
    Change, Content, Entry, EntryWrite, Expect, Pile, Row, RowWrite, Set, Stamp, Tally, Written, key_digest,
};
use backstop_job::{Digest, JobId, Shelf, Timestamp};
use bytes::Bytes;
use futures::StreamExt;

fn row(stamp: u64) -> Row {
    Row { stamp: Stamp(stamp), value: format!("value\0{stamp}").into() }
}

fn put(key: &str, expect: Expect, stamp: u64) -> Change {
    let write = RowWrite { key: key.into(), expect, row: Some(row(stamp)), ttl: None, announce: false };
    Change { row: Some(write), entries: Vec::new() }
}

fn edited(mut change: Change, edit: impl FnOnce(&mut RowWrite)) -> Change {
    edit(change.row.as_mut().unwrap());
    change
}

fn over(stamp: u64) -> Expect {
    Expect::Stamp(Stamp(stamp))
}

fn id(number: u16) -> JobId {
    JobId::from(u128::from(number).to_be_bytes())
}

fn parked(number: u16, step: u32, at: u64) -> EntryWrite {
    let content = Content { at: Timestamp(at), header: "header".into(), payload: Some("0123456789".into()) };
    EntryWrite {
        shelf: Shelf::Review,
        entry: Entry { id: id(number), step, content: Some(content) },
        budget: u32::MAX.into(),
        room: None,
        group: None,
    }
}

fn retired(number: u16, step: u32) -> EntryWrite {
    EntryWrite { entry: Entry { id: id(number), step, content: None }, ..parked(0, 0, 0) }
}

async fn write(backend: &Backend, changes: &[Change]) -> Vec<Written> {
    backend.store.write(QUEUE, changes).await.unwrap()
}

async fn index(backend: &Backend, entries: Vec<EntryWrite>) -> Written {
    write(backend, &[Change { row: None, entries }]).await.remove(0)
}

async fn read(backend: &Backend, key: &str) -> Option<Row> {
    backend.store.read(QUEUE, &[key.into()]).await.unwrap().remove(0)
}

async fn entry(backend: &Backend, number: u16) -> Option<Entry> {
    backend.store.entries(QUEUE, Shelf::Review, &[id(number)]).await.unwrap().remove(0)
}

/// Also on a cluster, as a user with only the manual's permissions.
macro_rules! on_every_store {
    ($(async fn $name:ident($backend:ident) $body:block)*) => {
        on_both_backends! { $(async fn $name($backend) $body)* }

        mod cluster {
            use super::*;
            $(
                #[tokio::test(flavor = "multi_thread")]
                async fn $name() {
                    let $backend = crate::deployments::on_shared_cluster();
                    within_limit(async $body).await;
                }
            )*
        }
    };
}

on_every_store! {
    async fn a_write_needs_its_condition_and_sees_the_writes_before_it(backend) {
        use Written::*;
        let (changes, expected): (Vec<_>, Vec<_>) = [
            (put("k", over(5), 1), Refused(None)),
            (put("k", Expect::Absent, 0), Applied),
            (put("k", Expect::Absent, 0), Refused(Some(row(0)))),
            (put("k", over(0), 1), Applied),
            (put("k", over(0), 2), Refused(Some(row(1)))),
            (put("k", over(0), 1), Applied),
            (edited(put("k", over(1), 3), |write| write.ttl = Some(secs(60))), Applied),
            (edited(put("k", over(3), 0), |write| write.row = None), Applied),
            (put("k", over(0), 4), Applied),
        ].into_iter().unzip();
        assert_eq!(write(&backend, &changes).await, expected);
        assert_eq!(read(&backend, "k").await, Some(row(4)));
        assert_eq!(backend.store.read("other", &["k".into()]).await, Ok(vec![None]));
    }

    async fn a_row_expires_unless_it_is_written_again_without_a_ttl(backend) {
        let brief = |key| edited(put(key, over(0), 1), |write| write.ttl = Some(millis(300)));
        write(&backend, &[brief("kept"), put("kept", over(1), 2), brief("brief")]).await;
        eventually("the row expires", || async { read(&backend, "brief").await.is_none() }).await;
        assert_eq!(read(&backend, "kept").await, Some(row(2)));
    }

    async fn ten_thousand_changes_fit_one_call(backend) {
        let changes: Vec<_> = (0..10_000).map(|key| put(&(key % 9000).to_string(), over(0), key + 1)).collect();
        let written = write(&backend, &changes).await;
        assert!(written[..9000].iter().all(|written| *written == Written::Applied));
        assert_eq!(written[9999], Written::Refused(Some(row(1000))));
    }

    async fn rows_of_any_size_fit_one_call(backend) {
        let large = Row { value: vec![7; 5 << 20].into(), ..row(1) };
        let changes = ["a", "b"].map(|key| edited(put(key, Expect::Absent, 0), |write| write.row = Some(large.clone())));
        let changes = [&changes[..], &[put("b", over(9), 2), put("c", over(0), 2)]].concat();
        assert!(write(&backend, &changes).await == [Written::Applied, Written::Applied, Written::Refused(Some(large)), Written::Applied]);
    }

    async fn a_change_is_applied_whole_or_not_at_all(backend) {
        write(&backend, &[Change { entries: vec![parked(1, 1, 0)], ..put("k", over(5), 1) }]).await;
        assert_eq!(entry(&backend, 1).await, None);

        let limited = |number| Change {
            entries: vec![EntryWrite { room: Some(1), ..parked(number, 1, 0) }],
            ..put(&number.to_string(), over(0), 1)
        };
        index(&backend, vec![parked(9, 1, 0)]).await;
        assert_eq!(write(&backend, &[limited(1), limited(1), limited(2)]).await, [Written::Applied, Written::Applied, Written::Full]);
        assert_eq!(read(&backend, "2").await, None);
        index(&backend, vec![retired(1, 2)]).await;
        assert_eq!(write(&backend, &[limited(2)]).await, [Written::Applied]);
    }

    async fn of_two_entries_the_higher_step_wins(backend) {
        index(&backend, vec![parked(1, 3, 30), parked(1, 1, 10), retired(1, 2), retired(2, 2), parked(2, 1, 0)]).await;
        assert_eq!(entry(&backend, 1).await, Some(parked(1, 3, 30).entry));
        assert_eq!(entry(&backend, 2).await, Some(retired(2, 2).entry));
        assert_eq!(backend.store.tally(QUEUE, Shelf::Review).await, Ok(Tally { parked: 1, retired: 1 }));
        assert_eq!(backend.store.tally(QUEUE, Shelf::Dead).await, Ok(Tally::default()));

        backend.store.drop_retired(QUEUE, Shelf::Review, Timestamp(1)).await.unwrap();
        assert!(entry(&backend, 2).await.is_some());
        backend.store.drop_retired(QUEUE, Shelf::Review, Timestamp::MAX).await.unwrap();
        assert!(entry(&backend, 1).await.is_some() && entry(&backend, 2).await.is_none());
    }

    async fn payloads_past_the_budget_are_left_out_until_there_is_space(backend) {
        let tight = |number| EntryWrite { budget: 15, ..parked(number, 1, 0) };
        let has_payload = async |number| entry(&backend, number).await.unwrap().content.unwrap().payload.is_some();
        index(&backend, vec![tight(1), tight(2)]).await;
        assert!(has_payload(1).await && !has_payload(2).await);
        index(&backend, vec![retired(1, 2), tight(2)]).await;
        assert!(has_payload(2).await);
    }

    async fn pages_go_through_a_shelf_in_order_of_time(backend) {
        index(&backend, (0..1300).map(|number| parked(number, 1, 1000 - u64::from(number / 2))).collect()).await;
        let mut positions = Vec::new();
        loop {
            let page = backend.store.page(QUEUE, Shelf::Review, positions.last().copied(), Timestamp(900), 500).await.unwrap();
            if page.is_empty() {
                break;
            }
            positions.extend(page.into_iter().map(|entry| (entry.content.unwrap().at, entry.id)));
        }
        assert_eq!(positions.len(), 1100);
        assert!(positions.is_sorted_by(|a, b| a < b));
    }

    async fn watchers_hear_of_announced_writes(backend) {
        let mut changes = backend.store.watch(QUEUE).await.unwrap();
        write(&backend, &[put("quiet", over(0), 1)]).await;
        write(&backend, &[edited(put("loud", over(0), 1), |write| write.announce = true)]).await;
        assert_eq!(changes.next().await, Some(vec![key_digest("loud")]));
    }

    async fn a_roster_drops_those_whose_time_has_run_out(backend) {
        backend.store.roster("pools", Some(("long", b"1", secs(600)))).await.unwrap();
        assert_eq!(backend.store.roster("pools", Some(("brief", b"2", millis(300)))).await.unwrap().len(), 2);
        let expected = vec![("long".to_owned(), Bytes::from("1"))];
        eventually("one is left", || async { backend.store.roster("pools", None).await.unwrap() == expected }).await;
    }

    async fn turns_are_a_gap_apart_and_counters_add_up(backend) {
        let mut turns = Vec::new();
        for _ in 0..6 {
            let turn = backend.store.pace("api", backstop_guards::Pace { gap: secs(100), burst: 2 }, secs(200)).await.unwrap();
            turns.push(turn.map_err(drop).map(|wait| wait.as_secs().div_ceil(100)));
        }
        assert_eq!(turns, [Ok(0), Ok(0), Ok(1), Ok(2), Err(()), Err(())]);
        assert_eq!((backend.store.add(QUEUE, "n", 5).await, backend.store.add(QUEUE, "n", -7).await), (Ok(5), Ok(-2)));
    }

    async fn a_line_keeps_its_order_and_loses_those_who_leave_or_lapse(backend) {
        let ahead = async |holder, ttl| backend.store.line_up("api", holder, ttl).await.unwrap();
        assert_eq!([ahead(9, secs(99)).await, ahead(5, secs(2)).await, ahead(7, secs(99)).await, ahead(9, secs(99)).await], [0, 1, 2, 0]);
        ahead(9, secs(0)).await;
        assert_eq!(ahead(7, secs(99)).await, 1);
        eventually("the second has lapsed", || async { ahead(7, secs(99)).await == 0 }).await;
    }

    async fn spending_stops_at_the_lowest_cap_and_never_forgets_what_was_seen(backend) {
        let allowance = |period: &str, cap, seen| backstop_backend::Allowance { period: period.into(), ttl: secs(99), cap, seen };
        let spend = async |amount, seen| {
            let spent = backend.store.spend("api", amount, &[allowance("hour", 10, 0), allowance("day", 100, seen)]).await.unwrap();
            (spent.granted, spent.totals)
        };
        assert_eq!([spend(7, 0).await, spend(0, 50).await, spend(7, 9).await, spend(1, 200).await],
            [(7, vec![7, 7]), (0, vec![7, 50]), (3, vec![10, 53]), (0, vec![10, 200])]);
    }

    async fn a_pile_keeps_its_order_and_drops_its_oldest_to_keep_its_budget(backend) {
        let (pile, store) = (Pile { name: "pile", max_age: secs(600), budget: 2000 }, &backend.store);
        let (keys, value) = ([1, 2, 3].map(|number| Digest([number; 16])), Bytes::from(vec![7; 800]));
        store.pile_put(QUEUE, pile, &[keys[0], keys[1], keys[0]].map(|key| (key, value.clone()))).await.unwrap();
        store.pile_put(QUEUE, pile, &[(keys[2], value.clone())]).await.unwrap();
        assert_eq!(store.pile_get(QUEUE, "pile", &keys).await, Ok(vec![Some(value.clone()), None, Some(value)]));
        let page = store.pile_page(QUEUE, "pile", 0).await.unwrap();
        assert_eq!(Vec::from_iter(page.iter().map(|piled| piled.key)), [keys[0], keys[2]]);
        assert_eq!(store.pile_page(QUEUE, "pile", page[0].place).await.unwrap(), page[1..]);

        store.pile_put(QUEUE, pile, &[(keys[0], Bytes::new())]).await.unwrap();
        assert_eq!(store.pile_page(QUEUE, "pile", 0).await.unwrap(), page[1..]);
        eventually("the last is too old", || async {
            store.pile_put(QUEUE, Pile { max_age: millis(200), ..pile }, &[]).await.unwrap();
            store.pile_page(QUEUE, "pile", 0).await.unwrap().is_empty()
        }).await;
    }

    async fn a_scan_meets_every_row_and_groups_come_in_their_order(backend) {
        write(&backend, &Vec::from_iter((0..5000).map(|number| put(&number.to_string(), Expect::Absent, 1)))).await;
        let (mut keys, mut from) = (std::collections::HashSet::new(), None);
        while from != Some(0) {
            let (rows, next) = backend.store.scan(QUEUE, from.unwrap_or(0)).await.unwrap();
            keys.extend(rows.into_iter().map(|(key, _)| key.parse::<u16>().unwrap()));
            from = Some(next);
        }
        assert_eq!(keys.len(), 5000);
        let grouped = |number: u16| (Digest([200 - number as u8; 16]), id(number));
        index(&backend, (1..=3).map(|number| EntryWrite { shelf: Shelf::Dead, group: Some(grouped(number).0), ..parked(number, 1, 5) }).collect()).await;
        assert_eq!(backend.store.groups(QUEUE, Shelf::Dead, grouped(3)).await.unwrap(), [grouped(2), grouped(1)]);
    }

    async fn entries_are_found_by_their_group_or_their_room_until_they_leave(backend) {
        let (ours, theirs) = (Digest([1; 16]), Digest([2; 16]));
        let grouped = |number, group, room| EntryWrite { group: Some(group), room, ..parked(number, 1, 0) };
        index(&backend, vec![grouped(1, ours, None), grouped(2, theirs, Some(9)), grouped(3, ours, Some(9)), grouped(4, ours, None), retired(3, 2)]).await;
        let members = async |set, most| backend.store.members(QUEUE, Shelf::Review, set, most).await.unwrap();
        assert_eq!([members(Set::Group(ours), 9).await, members(Set::Group(ours), 1).await, members(Set::InRoom, 9).await],
            [vec![id(1), id(4)], vec![id(1)], vec![id(2)]]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_epoch_changes_when_redis_evicts_and_scripts_outlast_a_flush() {
    let servers = Servers::start();
    let backend = servers.backend();
    let epoch = backend.store.epoch().await.unwrap();
    write(&backend, &[put("k", over(0), 1)]).await;
    servers.redis(&["SCRIPT", "FLUSH"]);
    assert_eq!(write(&backend, &[put("k", over(1), 2)]).await, [Written::Applied]);
    assert_eq!(backend.store.epoch().await.unwrap(), epoch);
    servers.redis(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", "1"]);
    eventually("the epoch changes", || async { backend.store.epoch().await.unwrap() != epoch }).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shelf_that_loses_any_one_key_is_emptied_or_does_without_payloads() {
    let servers = Servers::start();
    let (backend, store) = (servers.backend(), servers.backend().store);
    let listed =
        || vec![EntryWrite { room: Some(9), group: Some(Digest([1; 16])), ..parked(1, 1, 0) }, retired(2, 2)];
    index(&backend, listed()).await;
    let keys = servers.redis_keys();
    assert_eq!(keys.len(), 9);
    for key in keys {
        assert_eq!(store.tally(QUEUE, Shelf::Review).await, Ok(Tally { parked: 1, retired: 1 }));
        assert_eq!(entry(&backend, 1).await, Some(parked(1, 1, 0).entry));
        servers.redis(&["DEL", &key]);
        let tally = store.tally(QUEUE, Shelf::Review).await.unwrap();
        let left = if key.contains("payload") { (1, 7) } else { (0, 0) };
        assert_eq!((tally.parked, servers.redis_keys().len()), left, "{key}");
        index(&backend, listed()).await;
    }

    index(
        &backend,
        Vec::from_iter(listed().into_iter().map(|write| EntryWrite { shelf: Shelf::Dead, ..write })),
    )
    .await;
    for key in servers.redis_keys().iter().filter(|key| key.contains("dead:group")) {
        servers.redis(&["DEL", key]);
    }
    assert_eq!(store.tally(QUEUE, Shelf::Dead).await, Ok(Tally::default()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pile_that_loses_any_one_key_starts_afresh() {
    let (servers, pile) = (Servers::start(), Pile { name: "pile", max_age: secs(600), budget: 2000 });
    let store = servers.backend().store;
    let put =
        async |number| store.pile_put(QUEUE, pile, &[(Digest([number; 16]), "value".into())]).await.unwrap();
    put(1).await;
    let keys = servers.redis_keys();
    assert_eq!(keys.len(), 3);
    for key in keys {
        servers.redis(&["DEL", &key]);
        put(2).await;
        assert_eq!(store.pile_get(QUEUE, "pile", &[Digest([1; 16])]).await, Ok(vec![None]), "{key}");
        assert_eq!(store.pile_page(QUEUE, "pile", 0).await.unwrap().len(), 1, "{key}");
        servers.redis(&["DEL", &key]);
        assert_eq!(
            (store.pile_page(QUEUE, "pile", 0).await, servers.redis_keys()),
            (Ok(vec![]), vec![]),
            "{key}"
        );
        put(1).await;
    }
}
