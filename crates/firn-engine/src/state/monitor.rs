//! Resource monitors: a quota of credits for some warehouses, or for all. A credit is a node that is up for an hour.

use chrono::{DateTime, Datelike, Days, Months, NaiveDate, NaiveTime, Utc};
use firn_catalog::{Definition, Kind, Object, ROOT};
use firn_syntax::{ObjectKind, ObjectName};
use firn_types::{Code, Error, ErrorKind, OptionValue, Options, Progress, Result, Setting};

use super::Session;
use super::warehouse::Warehouse;

/// Of a warehouse, or of the account.
pub(crate) const SETTING: &str = "RESOURCE_MONITOR";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Frequency {
    Days(u64),
    Months(u32),
    Never,
}

const FREQUENCIES: [(&str, Frequency); 5] = [
    ("DAILY", Frequency::Days(1)),
    ("WEEKLY", Frequency::Days(7)),
    ("MONTHLY", Frequency::Months(1)),
    ("YEARLY", Frequency::Months(12)),
    ("NEVER", Frequency::Never),
];

pub(crate) struct Monitor {
    name: String,
    pub quota: Option<f64>,
    pub frequency: (&'static str, Frequency),
    /// Periods count from this day's start, in UTC.
    start: NaiveDate,
    pub end: Option<NaiveDate>,
    /// Each percentage, and its NOTIFY, SUSPEND or SUSPEND_IMMEDIATE.
    pub triggers: Vec<(u64, String)>,
}

/// The monitor that a warehouse's or the account's options name.
pub(crate) fn name_in(options: &Options) -> Option<String> {
    let (OptionValue::Word(name) | OptionValue::Text(name)) = &options.get(SETTING)?.value else { return None };
    ObjectName::parse_as(ObjectKind::ResourceMonitor, name, None).ok().map(|name| name.name)
}

pub(crate) fn midnight(day: NaiveDate) -> DateTime<Utc> {
    day.and_time(NaiveTime::MIN).and_utc()
}

fn trigger(value: &OptionValue) -> Option<(u64, String)> {
    let OptionValue::Nested(parts) = value else { return None };
    Some((parts.get("PERCENT")?.count().ok()?, parts.get("ACTION")?.keyword()?))
}

impl Monitor {
    /// It fails on any setting that is not valid.
    pub fn of(object: &Object) -> Result<Monitor> {
        let Definition::Monitor { options } = &object.definition else { return Err(Error::internal("no monitor")) };
        let created = object.created_on.date_naive();
        let (quota, end, triggers) = Default::default();
        let (name, start) = (object.name.clone(), created.with_day(1).unwrap_or(created));
        let mut own = Monitor { name, quota, frequency: FREQUENCIES[2], start, end, triggers };
        let day = |setting: &Setting| match setting.keyword().unwrap_or_default().as_str() {
            "IMMEDIATELY" => Ok(created),
            text => NaiveDate::parse_and_remainder(text, "%Y-%m-%d")
                .map(|(day, _)| day)
                .map_err(|_| setting.invalid("IMMEDIATELY, or a time such as '2030-01-31 00:00'")),
        };
        for setting in options.iter() {
            match (setting.name.as_str(), &setting.value) {
                ("CREDIT_QUOTA" | "END_TIMESTAMP", OptionValue::Word(word)) if word == "NULL" => {}
                ("CREDIT_QUOTA", OptionValue::Number(digits) | OptionValue::Text(digits)) => {
                    let quota = digits.parse().ok().filter(|quota| *quota > 0.0);
                    own.quota = Some(quota.ok_or_else(|| setting.invalid("a number above 0"))?);
                }
                ("FREQUENCY", _) => own.frequency = setting.choice(&FREQUENCIES.map(|known| (known.0, known)))?,
                ("START_TIMESTAMP", _) => own.start = day(setting)?,
                ("END_TIMESTAMP", _) => own.end = Some(day(setting)?),
                ("TRIGGERS", OptionValue::List(items)) => {
                    let triggers = items.iter().map(trigger).collect::<Option<_>>();
                    own.triggers = triggers.ok_or_else(|| setting.invalid("ON n PERCENT DO and an action"))?;
                }
                ("NOTIFY_USERS", _) => {
                    return Err(setting.unsupported().with_hint("NOTIFY gives each statement a warning."));
                }
                ("CREDIT_QUOTA" | "TRIGGERS", _) => return Err(setting.invalid("a number, or ON n PERCENT DO ...")),
                _ => return Err(setting.unknown()),
            }
        }
        Ok(own)
    }

    pub fn period_start(&self, now: DateTime<Utc>) -> DateTime<Utc> {
        let start = |count: u32| match self.frequency.1 {
            Frequency::Days(days) => self.start.checked_add_days(Days::new(days * u64::from(count))),
            Frequency::Months(months) => self.start.checked_add_months(Months::new(months * count)),
            Frequency::Never => None,
        };
        midnight((1..).map_while(start).take_while(|day| *day <= now.date_naive()).last().unwrap_or(self.start))
    }

    pub fn is_of_account(&self, session: &Session) -> Result<bool> {
        Ok(name_in(&session.catalog.account_parameters()?).as_ref() == Some(&self.name))
    }

    /// Those that have it.
    pub fn warehouses(&self, session: &Session) -> Result<Vec<uuid::Uuid>> {
        let has_it = |own: &Object| matches!(&own.definition, Definition::Warehouse { options } if name_in(options).as_ref() == Some(&self.name));
        let all = session.catalog.choose(ROOT, Kind::Warehouse, |_| true)?;
        Ok(all.into_iter().filter(has_it).map(|own| own.id).collect())
    }

    /// In the present period.
    pub fn used_credits(&self, session: &Session) -> Result<f64> {
        let (now, is_total, ids) = (Utc::now(), self.is_of_account(session)?, self.warehouses(session)?);
        let [since, until] = [self.period_start(now), now].map(|time| time.timestamp_millis());
        let uptimes = session.account.with_history(|history| history.uptimes(since, until))?;
        let own = uptimes.iter().filter(|uptime| is_total || ids.contains(&uptime.warehouse));
        let millis = own.map(|own| (own.until.min(until) - own.since.max(since)).max(0) * i64::from(own.nodes));
        Ok(millis.sum::<i64>() as f64 / 3_600_000.0)
    }
}

/// Fails if a monitor has suspended the warehouse, and warns of a NOTIFY that is reached.
pub(crate) fn check(session: &Session, warehouse: &Warehouse, progress: &Progress) -> Result<()> {
    for name in [name_in(&warehouse.options), session.inherited.monitor.clone()].into_iter().flatten() {
        let Some(object) = session.catalog.find(ROOT, Kind::Monitor, &name)? else { continue };
        let monitor = Monitor::of(&object)?;
        let percent =
            monitor.quota.map_or(Ok(0.0), |quota| monitor.used_credits(session).map(|used| 100.0 * used / quota))?;
        let reached: Vec<_> = monitor.triggers.iter().filter(|(least, _)| percent >= *least as f64).collect();
        let has_ended = monitor.end.is_some_and(|end| midnight(end) <= Utc::now());
        if has_ended || reached.iter().any(|(_, action)| action != "NOTIFY") {
            warehouse.stop(&session.account)?;
            let cause = if has_ended { "has passed its END_TIMESTAMP" } else { "has exceeded its quota" };
            let message =
                format!("Warehouse '{}' cannot be resumed because resource monitor '{name}' {cause}.", warehouse.name);
            return Err(Error::new(ErrorKind::Statement, Code::new(90073, "22000"), message)
                .with_hint("Raise the limit with ALTER RESOURCE MONITOR, or drop the monitor."));
        }
        if let Some(least) = reached.iter().map(|(least, _)| least).max() {
            progress.warn(format!("Resource monitor {name} has reached {least}% of its quota."));
        }
    }
    Ok(())
}
