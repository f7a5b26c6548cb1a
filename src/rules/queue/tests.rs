use super::policy::{self, CANCELLED, Event, LAPSED};
use super::{Job, SortKey, Stage, input};

const KEEP: i64 = 1000;

fn added(options: &str) -> Job {
    let new = serde_json::from_str(&format!(r#"[{{"payload":1{options}}}]"#)).unwrap();
    input::jobs(new, || "j".into()).unwrap().remove(0)
}

/// What a store does on a claim.
fn claim(job: &mut Job, fetches_ahead: bool) {
    job.status.stage = Stage::Claimed;
    job.status.claim = Some(policy::claim("t".into(), fetches_ahead));
}

fn apply(job: &mut Job, event: &Event) {
    job.status = policy::change(job, event, KEEP).unwrap().to.unwrap();
}

#[test]
fn the_backoff_doubles_up_to_an_hour_and_the_last_failure_is_final() {
    let mut job = added(r#","attempts":5,"backoffSeconds":600"#);
    for seconds in [600, 1200, 2400, 3600] {
        claim(&mut job, false);
        apply(&mut job, &Event::Fail("no".into()));
        assert_eq!((job.status.stage, job.status.sort_key), (Stage::Delayed, SortKey::MillisFromNow(seconds * 1000)));
    }
    claim(&mut job, false);
    apply(&mut job, &Event::Fail("no".into()));
    assert_eq!((job.status.stage, job.attempt()), (Stage::Failed, 5));
}

#[test]
fn jobs_that_lapse_together_come_back_apart() {
    let wait = |seq| {
        let mut job = Job { seq, ..added("") };
        claim(&mut job, false);
        apply(&mut job, &Event::Lapse);
        job.status.sort_key.parts().0
    };
    let waits: std::collections::BTreeSet<_> = (1..=32).map(wait).collect();
    assert!(waits.len() > 24 && waits.iter().all(|wait| (1000..=2000).contains(wait)), "{waits:?}");
}

#[test]
fn a_job_that_kills_every_worker_ends_as_failed() {
    for (attempts, fetches_ahead, expected_runs) in [(1, false, 1), (3, false, 3), (1, true, 1), (3, true, 4)] {
        let mut job = added(&format!(r#","attempts":{attempts}"#));
        let mut runs = 0;
        while job.status.stage != Stage::Failed {
            claim(&mut job, fetches_ahead);
            if policy::must_store_start(&job) {
                apply(&mut job, &Event::Renew { lease_millis: 1, is_started: true });
            }
            runs += 1;
            apply(&mut job, &Event::Lapse);
        }
        assert_eq!((runs, job.attempt(), job.status.error.as_deref()), (expected_runs, attempts, Some(LAPSED)));
    }
}

#[test]
fn a_job_that_is_only_ever_fetched_ahead_is_never_charged() {
    let mut job = added(r#","attempts":1"#);
    for event in [Event::Lapse, Event::GiveBack, Event::Lapse] {
        claim(&mut job, true);
        apply(&mut job, &event);
        assert_eq!((job.status.stage, job.attempt()), (Stage::Ready, 0));
    }
}

#[test]
fn a_cancelled_claim_ends_as_failed_however_it_ends() {
    for event in [Event::Succeed("1".into()), Event::Fail("no".into()), Event::GiveBack, Event::Lapse] {
        let mut job = added("");
        claim(&mut job, false);
        apply(&mut job, &Event::Cancel);
        apply(&mut job, &Event::Renew { lease_millis: 1, is_started: true });
        assert_eq!(job.status.stage, Stage::Claimed);
        apply(&mut job, &event);
        assert_eq!((job.status.stage, job.status.error.as_deref()), (Stage::Failed, Some(CANCELLED)));
    }
}

#[test]
fn only_a_job_that_leaves_the_head_of_its_group_hands_on() {
    let mut job = added(r#","group":"g""#);
    claim(&mut job, false);
    let hands_on = |event, keep| policy::change(&job, &event, keep).unwrap().group_to_hand_on().is_some();
    assert!(hands_on(Event::Succeed("1".into()), KEEP) && hands_on(Event::Succeed("1".into()), 0));
    assert!(!hands_on(Event::Fail("no".into()), KEEP) && !hands_on(Event::Cancel, KEEP));
}
