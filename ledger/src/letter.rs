//! A dead letter in 16 bytes, so that a whole shelf can be filtered, grouped and counted without reading its jobs.

use crate::Ledger;
use backstop_job::{Cause, Digest, JobId, Parked, Result, Shelf, Timestamp, gist_of_error};
use std::ops::Range;

// Where each part lies. The time comes first, so the store keeps letters in its order.
const TIME: Range<usize> = 0..6;
/// The cause's hash, and then the error's.
const GROUP: Range<usize> = 6..10;
const CAUSE: Range<usize> = 6..7;
const KIND: Range<usize> = 10..12;
const TENANT: Range<usize> = 12..16;

/// When a job died, and short hashes of what it is filtered by. Two names may share a hash, so whatever shows a
/// letter or acts on it looks at the job itself too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Letter {
    /// The job.
    pub id: JobId,
    facets: Digest,
}

impl Letter {
    pub(crate) fn facets(Parked { job, cause, reason, at, .. }: &Parked) -> Digest {
        let mut facets = [0; 16];
        facets[TIME].copy_from_slice(&at.0.to_be_bytes()[2..]);
        let (gist, tenant) = (gist_of_error(reason), job.tenant.as_deref().unwrap_or_default());
        for (part, text) in
            [(GROUP, &*gist), (CAUSE, &cause.to_string()), (KIND, &job.kind), (TENANT, tenant)]
        {
            facets[part.clone()].copy_from_slice(&hash(text)[..part.len()]);
        }
        Digest(facets)
    }

    /// That of a dead job.
    pub fn of(parked: &Parked) -> Self {
        Self { id: parked.job.id, facets: Self::facets(parked) }
    }

    /// When it died.
    pub fn at(&self) -> Timestamp {
        Timestamp(self.number(TIME))
    }

    /// The same for letters of one cause whose errors are alike.
    pub fn group(&self) -> u32 {
        self.number(GROUP) as u32
    }

    /// A test of whether a letter may have this cause, kind and tenant.
    pub fn test(
        cause: Option<Cause>,
        kind: Option<&str>,
        tenant: Option<&str>,
    ) -> impl Fn(&Self) -> bool + use<> {
        let cause = cause.map(|cause| cause.to_string());
        let wanted = [(CAUSE, cause.as_deref()), (KIND, kind), (TENANT, tenant)];
        let wanted = Vec::from_iter(wanted.into_iter().filter_map(|(part, text)| Some((part, hash(text?)))));
        move |letter| wanted.iter().all(|(part, hash)| hash.starts_with(&letter.facets.0[part.clone()]))
    }

    fn number(&self, part: Range<usize>) -> u64 {
        self.facets.0[part].iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
    }
}

fn hash(text: &str) -> [u8; 16] {
    Digest::of(&[text.as_bytes()]).0
}

impl Ledger {
    /// Every dead letter, oldest first.
    pub async fn letters(&self) -> Result<Vec<Letter>> {
        let mut letters = Vec::<Letter>::new();
        loop {
            let after =
                letters.last().map_or((Digest::default(), [0; 16].into()), |last| (last.facets, last.id));
            let page = self.store.groups(&self.queue, Shelf::Dead, after).await?;
            if page.is_empty() {
                return Ok(letters);
            }
            letters.extend(page.into_iter().map(|(facets, id)| Letter { id, facets }));
        }
    }
}

#[test]
fn no_two_causes_share_a_hash() {
    use Cause::*;
    let causes = [
        Exhausted, Invalid, Rejected, Expired, Crashed, Conflict, Malformed, Outage, Declined, Appeal,
        Referred,
    ];
    let hashes = std::collections::BTreeSet::from(causes.map(|cause| hash(&cause.to_string())[0]));
    assert_eq!(hashes.len(), causes.len());
}
