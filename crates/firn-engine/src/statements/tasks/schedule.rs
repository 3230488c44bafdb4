//! SCHEDULE: an interval, or a cron expression with its time zone.

use chrono::{DateTime, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;
use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use firn_types::{Result, Setting};

const INTERVAL_SECONDS: std::ops::RangeInclusive<i64> = 10..=691_200;
/// No zone's clocks move further at once.
const LARGEST_SHIFT: TimeDelta = TimeDelta::hours(3);

pub(crate) enum Schedule {
    Every(TimeDelta),
    Cron(Box<Cron>, Tz),
}

impl Schedule {
    pub fn of(setting: &Setting) -> Result<Schedule> {
        let text = setting.text()?.to_ascii_uppercase();
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["USING", "CRON", ref fields @ .., zone] => {
                let form = "'USING CRON minute hour day-of-month month day-of-week zone'";
                let zone = crate::state::parameters::zone_named(zone)
                    .ok_or_else(|| setting.invalid(format!("{form}, with a zone such as UTC or Europe/Oslo")))?;
                // Alone as the day of the week, L is the week's last day.
                let fields = fields.iter().enumerate().map(|field| if field == (4, &"L") { "SAT" } else { field.1 });
                let parser =
                    CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
                let cron = parser
                    .build()
                    .parse(&fields.collect::<Vec<_>>().join(" "))
                    .map_err(|cause| setting.invalid(format!("{form} ({cause})")))?;
                let schedule = Schedule::Cron(Box::new(cron), zone);
                let now = Utc::now();
                schedule.next(now, now).map(|_| schedule).ok_or_else(|| setting.invalid("a day that exists"))
            }
            _ => interval(text.trim()).map(Schedule::Every).ok_or_else(|| {
                setting
                    .invalid("an interval from '10 SECONDS' to '192 HOURS', such as '5 MINUTES', or 'USING CRON ...'")
            }),
        }
    }

    /// The first time after `now`. An interval counts from `last`, and the times in between are skipped.
    pub fn next(&self, last: DateTime<Utc>, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let (cron, zone) = match self {
            Schedule::Cron(cron, zone) => (cron, zone),
            Schedule::Every(interval) => {
                let passed = (now - last).num_seconds().max(0) / interval.num_seconds();
                return Some(last + TimeDelta::seconds((passed + 1) * interval.num_seconds()));
            }
        };
        // Matching is on the wall clock, so a time that occurs twice runs twice, and one that does not occur does not.
        let (after, on_wall) = (now.max(last), |time: DateTime<Utc>| time.with_timezone(zone).naive_local());
        let mut best: Option<DateTime<Utc>> = None;
        for wall in cron.iter_after((on_wall(after) - LARGEST_SHIFT).and_utc()).map(|time| time.naive_utc()) {
            if best.is_some_and(|best| wall > on_wall(best) + LARGEST_SHIFT) {
                break;
            }
            let local = zone.from_local_datetime(&wall);
            let instants = local.earliest().into_iter().chain(local.latest()).map(|time| time.to_utc());
            best = instants.filter(|time| *time > after).chain(best).min();
        }
        best
    }
}

fn interval(text: &str) -> Option<TimeDelta> {
    let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let unit = match unit.trim() {
        "S" | "SECOND" | "SECONDS" => 1,
        "M" | "MINUTE" | "MINUTES" => 60,
        "H" | "HOUR" | "HOURS" => 3600,
        _ => return None,
    };
    count
        .parse::<i64>()
        .ok()?
        .checked_mul(unit)
        .filter(|seconds| INTERVAL_SECONDS.contains(seconds))
        .map(TimeDelta::seconds)
}
