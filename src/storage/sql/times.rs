//! Times in PHP's columns. Everywhere else a time is an instant; here it becomes whole seconds of wall time.
//!
//! PHP has two conventions. The fenced store goes by the database's clock. The legacy store and the thread
//! tables hold wall time in the app's zone.
//!
//! MySQL adds a step of its own: it converts a `timestamp` column between the session's zone and UTC.
//! Our sessions are in UTC, which has no hour that repeats or is skipped, so we see the instant itself.
//! To see the wall time that PHP wrote, we convert to the server's default zone, which PHP's sessions have.

use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousTimestamp, TimeZone};
use jiff::{SignedDuration, Timestamp};

use crate::time::Millis;
use crate::{Error, Result};

/// One convention for one table's time columns.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TimeFormat {
    pub zone: TimeZone,
    /// Whether the wall time is what a session in the server's default zone sees.
    pub through_default_zone: bool,
    /// The column's `Dialect::wall_time_cast`.
    pub cast: &'static str,
}

impl TimeFormat {
    /// The SQL that reads a column.
    pub fn select(&self, column: &str) -> String {
        if self.through_default_zone {
            format!("CONVERT_TZ({column}, '+00:00', @@global.time_zone)")
        } else {
            format!("{column}{}", self.cast)
        }
    }

    /// The SQL that takes a `stamp` as its one parameter.
    pub fn mark(&self) -> &'static str {
        if self.through_default_zone { "CONVERT_TZ(?, @@global.time_zone, '+00:00')" } else { "?" }
    }

    pub fn stamp(&self, time: Millis) -> String {
        let since_epoch = SignedDuration::from_secs((time / 1000.0) as i64);
        let instant = Timestamp::UNIX_EPOCH.saturating_add(since_epoch).unwrap_or_default();
        self.zone.to_datetime(instant).strftime("%F %T").to_string()
    }

    /// In the hour that repeats each autumn this takes the later reading, so that nothing expires early.
    pub fn parse(&self, stamp: &str) -> Result<Millis> {
        self.parse_with(stamp, AmbiguousTimestamp::later)
    }

    /// As `parse`, for an expiry that was `term` ahead when it was written. A later reading that is
    /// further ahead than that cannot be the one that was meant.
    pub fn parse_within(&self, stamp: &str, now: Millis, term: Duration) -> Result<Millis> {
        const SLACK: Duration = Duration::from_mins(1);
        let later = self.parse(stamp)?;
        if later > now + (term + SLACK).as_secs_f64() * 1000.0 {
            self.parse_with(stamp, AmbiguousTimestamp::earlier)
        } else {
            Ok(later)
        }
    }

    fn parse_with(
        &self,
        stamp: &str,
        choose: fn(AmbiguousTimestamp) -> std::result::Result<Timestamp, jiff::Error>,
    ) -> Result<Millis> {
        let instant = stamp.parse::<DateTime>().and_then(|wall| choose(self.zone.to_ambiguous_timestamp(wall)));
        instant
            .map(|instant| instant.as_millisecond() as f64)
            .map_err(|_| Error::unmappable(format_args!("[{stamp}] is not a timestamp")))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use jiff::Timestamp;
    use jiff::tz::TimeZone;

    use super::TimeFormat;

    #[test]
    fn a_lock_lasts_its_term_through_both_changes_of_the_clocks() {
        let format =
            TimeFormat { zone: TimeZone::get("America/New_York").unwrap(), through_default_zone: false, cast: "" };
        let term = Duration::from_secs(10);
        for change in ["2027-03-14T07:00:00Z", "2027-11-07T06:00:00Z"] {
            let change = change.parse::<Timestamp>().unwrap().as_millisecond() as f64;
            for seconds in (-7200..7200).step_by(5) {
                let now = change + f64::from(seconds) * 1000.0;
                let stamp = format.stamp(now + 10_000.0);
                let is_live_at = |time| format.parse_within(&stamp, time, term).unwrap() > time;
                assert!(is_live_at(now) && is_live_at(now + 9000.0) && !is_live_at(now + 10_000.0), "{stamp}");
            }
        }
    }
}
