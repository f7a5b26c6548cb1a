//! Wall-clock time, and the two units that the other ports store it in.

use std::time::{SystemTime, UNIX_EPOCH};

/// Milliseconds since the Unix epoch, as JavaScript counts them.
pub type Millis = f64;

/// As milliseconds this is 1973 and as seconds it is the year 5138, so it tells the units apart.
const SMALLEST_MILLIS: f64 = 1e11;

pub fn now() -> Millis {
    since_epoch(SystemTime::now()).floor()
}

pub(crate) fn since_epoch(time: SystemTime) -> Millis {
    time.duration_since(UNIX_EPOCH).map_or(0.0, |elapsed| elapsed.as_secs_f64() * 1000.0)
}

/// Reads a time stored in milliseconds (TypeScript, PHP) or in seconds (Python).
pub(crate) fn from_either_unit(stored: f64) -> Millis {
    if stored < SMALLEST_MILLIS { stored * 1000.0 } else { stored }
}

/// When a value written now expires; `None` is never.
pub(crate) fn expiry(now: Millis, ttl_seconds: Option<f64>) -> Option<Millis> {
    let expiry = now + ttl_seconds? * 1000.0;
    // A hugely negative ttl must not land among the times that are read back as seconds.
    let expiry = if expiry < SMALLEST_MILLIS { 0.0 } else { expiry };
    expiry.is_finite().then_some(expiry)
}

/// The text of `Date.prototype.toISOString`.
pub(crate) fn iso(time: Millis) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(time as i64).unwrap_or_default())
}
